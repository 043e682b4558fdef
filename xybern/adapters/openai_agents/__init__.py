"""This adapter covers the OpenAI Agents SDK's runs, streamed runs and realtime sessions."""

from collections.abc import Callable

from xybern.adapters import Adapter
from xybern.adapters.openai_agents import handoffs, holds, local_tools, runs, tools


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    from agents import function_tool
    from agents.run_internal.tool_execution import _invoke_function_tool_with_metadata as invoke
    from agents.tool_context import ToolContext

    context = ToolContext(None, tool_name=name, tool_call_id="canary", tool_arguments="{}")
    return asyncio.run(invoke(function_tool=function_tool(body, name_override=name), context=context, arguments="{}"))


ADAPTER = Adapter(
    tested="openai-agents 0.20 to 0.30",
    hooks=[*tools.HOOKS, *local_tools.HOOKS, *handoffs.HOOKS, *holds.HOOKS, *runs.HOOKS],
    canary=_canary,
)
