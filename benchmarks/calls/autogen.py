from functools import partial
from typing import Any

from autogen_core import CancellationToken
from autogen_core.tools import FunctionTool


async def block_ip(ip: str) -> str:
    return ip


def async_call() -> Any:
    return partial(FunctionTool(block_ip, "Block an address.").run_json, {"ip": "203.0.113.7"}, CancellationToken())
