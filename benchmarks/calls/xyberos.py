"""2.x."""

from functools import partial
from typing import Any

from xyberos.ai import Tool, ToolCall, ToolSet, ToolSpec


async def block_ip(arguments: Any, context: Any) -> Any:
    return arguments["ip"]


def async_call() -> Any:
    schema = {"type": "object", "properties": {"ip": {"type": "string"}}}
    tools = ToolSet.of(Tool(ToolSpec(name="block_ip", description="Block an address.", parameters=schema), block_ip))
    return partial(tools.invoke, ToolCall("block_ip", {"ip": "203.0.113.7"}))
