"""This adapter covers Semantic Kernel's functions, agents and orchestrations."""

from collections.abc import Callable

from xybern.adapters import Adapter
from xybern.adapters.semantic_kernel import agents, functions
from xybern.adapters.toolkit.runs import actors


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    from semantic_kernel import Kernel
    from semantic_kernel.functions import kernel_function

    kernel = Kernel()
    return asyncio.run(kernel.invoke(kernel.add_function("canary", kernel_function(body, name=name))))


ADAPTER = Adapter(
    tested="semantic-kernel 1.35 to 1.45",
    hooks=[
        *functions.HOOKS,
        *agents.HOOKS,
        *actors.hooks("semantic_kernel.agents.runtime.in_process.in_process_runtime", "InProcessRuntime"),
    ],
    canary=_canary,
)
