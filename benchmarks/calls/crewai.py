from functools import partial
from typing import Any

from crewai.tools import tool


def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


async def ablock_ip(ip: str) -> str:
    """Block an address."""
    return ip


def sync_call() -> Any:
    return partial(tool("block_ip")(block_ip).run, ip="203.0.113.7")


def async_call() -> Any:
    return partial(tool("block_ip")(ablock_ip).arun, ip="203.0.113.7")
