"""A client on the Python SDK, of either generation: client.py CALLS (URL | COMMAND...). It prints a line a call."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager

import mcp
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

calls, first, *rest = sys.argv[1:]
launch = (
    None if first.startswith("http:") else mcp.StdioServerParameters(command=first, args=rest, env=dict(os.environ))
)


async def accept(context, params):
    return mcp.types.ElicitResult(action="accept", content={})


@asynccontextmanager
async def older_client():
    async with (
        stdio_client(launch) if launch else streamable_http_client(first) as streams,
        mcp.ClientSession(*streams[:2]) as session,
    ):
        await session.initialize()
        yield session


async def call(client, name, arguments):
    notices = []

    async def note(progress, total, message):
        notices.append(message)

    result = (await client.call_tool(name, arguments, progress_callback=note)).model_dump(by_alias=True)
    print(
        json.dumps({"failed": result["isError"], "text": result["content"][0]["text"], "notices": notices}), flush=True
    )


async def main():
    async with (
        mcp.Client(launch or first, elicitation_callback=accept) if hasattr(mcp, "Client") else older_client() as client
    ):
        await client.list_tools()
        for name, arguments in json.loads(calls):
            await call(client, name, arguments)


asyncio.run(main())
