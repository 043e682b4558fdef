"""A stand-in for the CLI that asks the hooks about one tool, so that `doctor` needs no service and no key."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from typing import Any


class _Cli:
    def __init__(self, name: str, body: Callable[[], str]) -> None:
        self._name, self._body = name, body
        self._written: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

    async def write(self, data: str) -> None:
        self._written.put_nowait(json.loads(data))

    async def read_messages(self) -> AsyncIterator[dict[str, Any]]:
        initialize = await self._written.get()
        yield {"type": "control_response", "response": {"request_id": initialize["request_id"], "response": {}}}
        await self._written.get()  # the prompt
        denied = False
        for matcher in (initialize["request"]["hooks"] or {}).get("PreToolUse", []):
            request = {
                "subtype": "hook_callback",
                "callback_id": matcher["hookCallbackIds"][0],
                "input": {"tool_name": self._name, "tool_input": {}},
            }
            yield {"type": "control_request", "request_id": "1", "request": request}
            denied |= '"deny"' in json.dumps(await self._written.get())
        if not denied:
            self._body()

    async def connect(self) -> None:
        pass

    close = end_input = connect


async def try_tool(name: str, body: Callable[[], str]) -> object:
    from claude_agent_sdk import query

    return [message async for message in query(prompt="Try the canary.", transport=_Cli(name, body))]
