from functools import partial
from typing import Any

from fastmcp.tools import Tool


async def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


def async_call() -> Any:
    return partial(Tool.from_function(block_ip).run, {"ip": "203.0.113.7"})
