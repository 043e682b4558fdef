from functools import partial
from typing import Any

from strands import tool


def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


async def ablock_ip(ip: str) -> str:
    """Block an address."""
    return ip


def sync_call() -> Any:
    return partial(tool(block_ip), ip="203.0.113.7")


def async_call() -> Any:
    made, use = tool(ablock_ip), {"toolUseId": "1", "name": "ablock_ip", "input": {"ip": "203.0.113.7"}}

    async def call() -> None:
        async for _ in made.stream(use, {}):
            pass

    return call
