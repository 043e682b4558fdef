from typing import Any

from agents import function_tool
from agents.tool_context import ToolContext

ARGUMENTS = '{"ip": "203.0.113.7"}'


async def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


def async_call() -> Any:
    tool = function_tool(block_ip)
    context = ToolContext(None, tool_name="block_ip", tool_call_id="1", tool_arguments=ARGUMENTS)

    async def call() -> Any:
        return await tool.on_invoke_tool(context, ARGUMENTS)

    return call
