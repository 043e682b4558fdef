"""CrewAI's loops retry or swallow whatever a tool raises, so an agent's model is always told of a refusal."""

from collections.abc import Callable

from xybern.adapters import Adapter
from xybern.adapters.crewai import agents, mcp_client, tools


def _canary(name: str, body: Callable[[], str]) -> object:
    from crewai.tools import tool

    return tool(name)(body).to_structured_tool().invoke({})


ADAPTER = Adapter(tested="crewai 1.9 to 1.15", hooks=[*tools.HOOKS, *agents.HOOKS, *mcp_client.HOOKS], canary=_canary)
