"""This adapter covers autogen-core, and AgentChat where it is installed."""

from collections.abc import Callable

from xybern.adapters import Adapter
from xybern.adapters.autogen import agents, routed, teams, tools
from xybern.adapters.toolkit.runs import actors


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    from autogen_core import CancellationToken
    from autogen_core.tools import FunctionTool

    return asyncio.run(FunctionTool(body, "A canary", name).run_json({}, CancellationToken()))


ADAPTER = Adapter(
    tested="autogen-core and autogen-agentchat 0.7",
    hooks=[
        *tools.HOOKS,
        *agents.HOOKS,
        *teams.HOOKS,
        *routed.HOOKS,
        *actors.hooks("autogen_core._single_threaded_agent_runtime", "SingleThreadedAgentRuntime"),
    ],
    canary=_canary,
)
