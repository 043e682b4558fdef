from functools import partial
from typing import Any

from semantic_kernel import Kernel
from semantic_kernel.functions import kernel_function


@kernel_function
async def block_ip(ip: str) -> str:
    """Block an address."""
    return ip


def async_call() -> Any:
    kernel = Kernel()
    return partial(kernel.invoke, kernel.add_function("soc", block_ip), ip="203.0.113.7")
