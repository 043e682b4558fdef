from functools import partial
from typing import Any

from google.adk.tools.function_tool import FunctionTool


async def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


def async_call() -> Any:
    return partial(FunctionTool(block_ip).run_async, args={"ip": "203.0.113.7"}, tool_context=None)
