from functools import partial
from typing import Any

from langchain_core.tools import StructuredTool


def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


async def ablock_ip(ip: str) -> str:
    return ip


def sync_call() -> Any:
    return partial(StructuredTool.from_function(block_ip).invoke, {"ip": "203.0.113.7"})


def async_call() -> Any:
    return partial(StructuredTool.from_function(block_ip, ablock_ip).ainvoke, {"ip": "203.0.113.7"})
