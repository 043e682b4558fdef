"""This adapter covers LlamaIndex's tools, agents and agent workflows."""

from collections.abc import Callable

from xybern.adapters import Adapter
from xybern.adapters.llamaindex import agents, contexts, steps, tools


def _canary(name: str, body: Callable[[], str]) -> object:
    from llama_index.core.tools import FunctionTool, calling

    return calling.call_tool(FunctionTool.from_defaults(body, name), {})


ADAPTER = Adapter(
    tested="llama-index-core 0.13 to 0.14",
    hooks=[*tools.HOOKS, *agents.HOOKS, *contexts.HOOKS, *steps.HOOKS],
    canary=_canary,
)
