"""LangGraph pauses, and jumps to a parent graph, by raising through whatever is running."""

from contextvars import ContextVar

from xybern.adapters._core.results import kinds_of
from xybern.exceptions import PolicyEscalated
from xybern.gate.calls import Ending, Pause

# This is set within a node of a graph that can be resumed.
GRAPH_PAUSE: ContextVar[Pause | None] = ContextVar("xybern_graph_pause", default=None)


def describe_hold(hold: PolicyEscalated) -> dict[str, str | None]:
    """Give what a paused run tells its caller, in a form that any framework can save."""
    return {"escalation_id": hold.escalation_id, "action": hold.action_type, "reason": hold.reason}


def graph_ending(end: object) -> Ending | None:
    if not isinstance(end, Exception):
        return None
    kinds = kinds_of(end)
    return "ran" if "ParentCommand" in kinds else "paused" if "GraphBubbleUp" in kinds else None
