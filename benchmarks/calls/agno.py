from typing import Any

from agno.tools.function import Function, FunctionCall


def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


async def ablock_ip(ip: str) -> str:
    """Block an address."""
    return ip


def sync_call() -> Any:
    return FunctionCall(function=Function.from_callable(block_ip), arguments={"ip": "203.0.113.7"}).execute


def async_call() -> Any:
    return FunctionCall(function=Function.from_callable(ablock_ip), arguments={"ip": "203.0.113.7"}).aexecute
