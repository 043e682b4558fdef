"""The program's own agents on the core runtime. Each is named by its type, and handed work by a message's sender."""

from functools import cache
from typing import Any

from xybern.adapters import AgentRun, Guard


@cache
def _is_own(kind: type) -> bool:
    """AgentChat's containers and managers, and a `ToolAgent`, act for someone else."""
    machinery = ("autogen_agentchat.", "autogen_core.tool_agent.")
    return not any(base.__module__.startswith(machinery) for base in kind.__mro__)


def _read_message(agent: Any, /, message: Any, ctx: Any) -> AgentRun | None:
    handlers = getattr(agent, "_handlers", None)
    if not _is_own(agent.__class__) or type(agent).__name__ == "ClosureAgent":
        return None
    if handlers is not None and type(message) not in handlers:  # it only shares a topic with those that read it
        return None
    return AgentRun(agent.id.type, request=lambda: str(getattr(message, "content", message)))


HOOKS = [Guard("autogen_core._base_agent", "BaseAgent.on_message", _read_message)]
