"""The same few things in 1.x and 2.x of the SDK."""

import asyncio
import json
import socket
import urllib.request
from contextlib import asynccontextmanager

import mcp
import mcp.server
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server

V2 = hasattr(mcp, "Client")


def server_of(*functions, **options):
    server = (mcp.server.MCPServer if V2 else mcp.server.FastMCP)("soc", log_level="CRITICAL", **options)
    for function in functions:
        server.add_tool(function)
    return server


def low_level(handle):
    """`handle` is awaited with a tool's name and arguments, and gives text."""

    async def result(params):
        text = await handle(params.name, params.arguments)
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)])

    async def no_tools(*_):
        return types.ListToolsResult(tools=[])

    if V2:
        return Server("soc", on_call_tool=lambda ctx, params: result(params), on_list_tools=no_tools)

    async def handler(request):
        return types.ServerResult(await (no_tools() if request.method == "tools/list" else result(request.params)))

    server = Server("soc")
    server.request_handlers.update({types.CallToolRequest: handler, types.ListToolsRequest: handler})
    return server


@asynccontextmanager
async def over_streams(server):
    if V2:
        connection = mcp.Client(server, mode="legacy")
    else:
        from mcp.shared.memory import create_connected_server_and_client_session

        connection = create_connected_server_and_client_session(getattr(server, "_mcp_server", server))
    async with connection as client:
        yield client


def in_memory(server):
    return mcp.Client(server) if V2 else over_streams(server)


@asynccontextmanager
async def served(app):
    """Gives the URL of the app's MCP endpoint."""
    from sse_starlette.sse import AppStatus

    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
        serving = asyncio.create_task(web.serve([listener]))
        while not (web.started or serving.done()):
            await asyncio.sleep(0.01)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            web.should_exit = True
            await serving
            AppStatus.should_exit = False  # it is global, and would end the next server's streams


@asynccontextmanager
async def client_of(url):
    if V2:
        async with mcp.Client(url) as client:
            yield client
    else:
        from mcp.client import streamable_http

        connect = getattr(streamable_http, "streamable_http_client", None) or streamable_http.streamablehttp_client
        async with connect(url) as (read, write, _), mcp.ClientSession(read, write) as client:
            await client.initialize()
            yield client


@asynccontextmanager
async def over_http(server):
    async with served(server.streamable_http_app()) as url, client_of(url) as client:
        yield client


def stateless_app(*functions):
    options = {"stateless_http": True, "json_response": True}
    if V2:
        return server_of(*functions).streamable_http_app(**options)
    return server_of(*functions, **options).streamable_http_app()


async def post(url, name, arguments, **params):
    """A call from a client that knows nothing of us."""
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    message["params"] |= params
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    request = urllib.request.Request(url, json.dumps(message).encode(), headers)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return await asyncio.to_thread(lambda: json.load(direct.open(request)))


def failed(result):
    return result.model_dump(by_alias=True)["isError"]
