from functools import partial
from typing import Any

from ag2 import Context, MemoryStream, tool
from ag2.events import ToolCallEvent


async def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


def async_call() -> Any:
    event = ToolCallEvent(name="block_ip", arguments='{"ip": "203.0.113.7"}')
    return partial(tool(block_ip), event, Context(MemoryStream()))
