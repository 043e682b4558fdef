import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from pydantic_ai import FunctionToolset, RunContext
from pydantic_ai.models.test import TestModel
from pydantic_ai.usage import RunUsage


async def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


def async_call() -> Any:
    toolset, context = FunctionToolset([block_ip]), RunContext(deps=None, model=TestModel(), usage=RunUsage())
    with ThreadPoolExecutor(1) as pool:  # the caller may be inside a loop
        tool = pool.submit(asyncio.run, toolset.get_tools(context)).result()["block_ip"]
    return partial(toolset.call_tool, "block_ip", {"ip": "203.0.113.7"}, context, tool)
