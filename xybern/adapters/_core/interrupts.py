"""LangGraph pauses, and jumps to a parent graph, by raising through whatever is running."""

from xybern.adapters._core.results import kinds_of
from xybern.gate.calls import Ending


def graph_ending(end: object) -> Ending | None:
    if not isinstance(end, Exception):
        return None
    kinds = kinds_of(end)
    return "ran" if "ParentCommand" in kinds else "paused" if "GraphBubbleUp" in kinds else None
