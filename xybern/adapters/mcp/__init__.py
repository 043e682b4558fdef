"""This adapter covers the MCP SDK, 1.x and 2.x: its clients, its servers, and the tools of its high-level server."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from typing import Any

from xybern.adapters import Adapter, Discovery, Found, Guard, Patch, ToolCall
from xybern.adapters.mcp import calls, servers, v1, v2
from xybern.adapters.toolkit.calls import addresses, validators
from xybern.adapters.toolkit.guards import unwrapping


def find(tool: Any) -> Iterator[Found]:
    yield Found(None, {tool.name: partial(calls.describe, tool)})


def _high_level(package: str) -> list[Guard | Patch | Discovery]:
    @cache
    def error() -> Any:
        return import_module(f"{package}.exceptions").ToolError

    def read_run(tool: Any, /, arguments: Any, *args: Any, **kwargs: Any) -> ToolCall:
        return calls.at_tool(tool, arguments, args, kwargs, error())

    return [
        Patch(f"{package}.tools.base", "Tool.run", unwrapping),
        Guard(
            f"{package}.tools.base",
            "Tool.run",
            read_run,
            "also",
            wrap=validators.guard_validating("mcp.", calls.validation),
        ),
        Discovery(f"{package}.tools.base", "Tool", find, built_by="Tool.from_function"),
    ]


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    import mcp.server

    server = (getattr(mcp.server, "MCPServer", None) or mcp.server.FastMCP)("canary")
    server.add_tool(body, name=name)

    async def call() -> object:
        connect = getattr(mcp, "Client", None)
        if connect is None:
            connect = import_module("mcp.shared.memory").create_connected_server_and_client_session
        async with connect(server if hasattr(mcp, "Client") else server._mcp_server) as client:
            return await client.call_tool(name, {})

    return asyncio.run(call())


_TRANSPORTS = [
    ("mcp", "stdio_client"),
    ("mcp.client.stdio", "stdio_client"),
    ("mcp.client.sse", "sse_client"),
    ("mcp.client.streamable_http", "streamable_http_client"),
    ("mcp.client.streamable_http", "streamablehttp_client"),
    ("mcp.client.websocket", "websocket_client"),
    # This module may have taken its own copies before we connected.
    *(
        ("langchain_mcp_adapters.sessions", name)
        for name in ("stdio_client", "sse_client", "streamable_http_client", "streamablehttp_client")
    ),
]
ADAPTER = Adapter(
    tested="mcp 1.12 to 1.30, and 2.0 to 2.4",
    hooks=[
        Patch("mcp.server.lowlevel.server", "Server.run", servers.noting_streams, "also"),
        *(Patch(*transport, addresses.noting, optional=True) for transport in _TRANSPORTS),
    ],
    canary=_canary,
    by_major={
        1: [*v1.HOOKS, *_high_level("mcp.server.fastmcp")],
        2: [*v2.HOOKS, *_high_level("mcp.server.mcpserver")],
    },
)
