from functools import partial
from typing import Any

from xyodha.tools import Tool


def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


def sync_call() -> Any:
    return partial(Tool(block_ip), ip="203.0.113.7")
