"""Recent releases have an MCP client of their own, which the adapter for the MCP SDK never meets."""

from functools import wraps
from typing import Any

from xybern.adapters import Function, Guard, Patch, ToolCall
from xybern.adapters.toolkit.calls import Resource, addresses


def _read_call(session: Any, /, name: str, arguments: Any = None) -> ToolCall:
    return ToolCall(
        name,
        arguments or {},
        context=Resource(session),
        server=addresses.name_of(session),
        through=id(session),
        tell=_failure,
        ending=lambda result: "failed" if getattr(result, "isError", False) else None,
    )


def _failure(text: str) -> Any:
    from crewai.mcp.types import CallToolResult

    return CallToolResult.model_validate({"content": [{"type": "text", "text": text}], "isError": True})


def _noting_name(initialize: Function) -> Function:
    @wraps(initialize)
    async def initialize_and_note(session: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = await initialize(session, *args, **kwargs)
        if isinstance(server := getattr(result, "serverInfo", None), dict):
            addresses.note_name(session, server.get("name"))
        return result

    return initialize_and_note


HOOKS: list[Guard | Patch] = [
    Guard("crewai.mcp.session", "MCPSession.call_tool", _read_call, optional=True),
    Patch("crewai.mcp.session", "MCPSession.initialize", _noting_name, optional=True),
]
