"""LangGraph pauses, and jumps to a parent graph, by raising through whatever is running."""

from xybern.gate.calls import Ending


def bubbled(end: object) -> Ending | None:
    if not isinstance(end, Exception):
        return None
    kinds = {kind.__name__ for kind in type(end).__mro__}
    return "ran" if "ParentCommand" in kinds else "paused" if "GraphBubbleUp" in kinds else None
