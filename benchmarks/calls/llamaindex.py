from functools import partial
from typing import Any

from llama_index.core.tools import FunctionTool


def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


async def ablock_ip(ip: str) -> str:
    return ip


def sync_call() -> Any:
    return partial(FunctionTool.from_defaults(block_ip).call, ip="203.0.113.7")


def async_call() -> Any:
    return partial(FunctionTool.from_defaults(block_ip, async_fn=ablock_ip).acall, ip="203.0.113.7")
