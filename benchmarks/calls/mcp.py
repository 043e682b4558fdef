from functools import partial
from typing import Any

import mcp.server


async def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


def async_call() -> Any:
    server = (getattr(mcp.server, "MCPServer", None) or mcp.server.FastMCP)("soc")
    server.add_tool(block_ip)
    return partial(server.call_tool, "block_ip", {"ip": "203.0.113.7"})
