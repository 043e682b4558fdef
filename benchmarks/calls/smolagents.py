from functools import partial
from typing import Any

from smolagents import tool


def block_ip(ip: str) -> str:
    """Block an address.

    Args:
        ip: The address.
    """
    return ip


def sync_call() -> Any:
    return partial(tool(block_ip), ip="203.0.113.7")
