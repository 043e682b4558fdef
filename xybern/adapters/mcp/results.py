"""Tool results, which are JSON on the wire and models on either side of it, spelt differently in 1.x and 2.x."""

import copy
from functools import lru_cache
from operator import is_not
from typing import Any

from xybern.adapters import Ending
from xybern.adapters.toolkit.calls import Filter, map_parts, map_texts

_PACKAGES = ("mcp.", "mcp_types.", "fastmcp.", "fastmcp_tasks.")


def refusal(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def ending(result: Any) -> Ending | None:
    """A call that asks for input, or that has become a background task, is not over."""
    fields = _fields(result)
    if "root" in fields:
        return ending(fields["root"])
    if _kind(fields) != "complete" or fields.get("task"):
        return "paused"
    return "failed" if fields.get("isError") or fields.get("is_error") else None


def asks_for_input(result: Any) -> bool:
    return _kind(_fields(result)) == "input_required"


def reshape(result: Any, change: Filter) -> Any:
    """Change what a model reads, and not the tags, media and addresses round it."""
    if type(result) is tuple and len(result) == 2 and isinstance(result[0], list):  # content, and its structured form
        changed = reshape(result[0], change), map_texts(result[1], change)
        return changed if any(map(is_not, changed, result)) else result
    if isinstance(result, list):
        return map_parts(result, change, reshape)
    return reshape_message(result, change) if _is_model(result.__class__) else map_texts(result, change)


def reshape_message(message: Any, change: Filter) -> Any:
    changes = {}
    for name, old in _fields(message).items():
        if name in ("root", "resource"):
            new = reshape_message(old, change)
        elif name == "content" and isinstance(old, list):
            new = map_parts(old, change, reshape_message)
        else:
            new = map_texts(old, change) if name in ("text", "structuredContent", "structured_content") else old
        if new is not old:
            changes[name] = new
    if not changes:
        return message
    changed = copy.copy(message)
    _fields(changed).update(changes)
    return changed


def _kind(fields: dict[str, Any]) -> object:
    if "input_required" in fields:  # FastMCP's wrapper
        return "input_required"
    return fields.get("resultType") or fields.get("result_type") or "complete"


def _fields(thing: Any) -> dict[str, Any]:
    if isinstance(thing, dict):
        return thing
    return getattr(thing, "__dict__", {}) if _is_model(thing.__class__) else {}


@lru_cache(maxsize=256)
def _is_model(kind: type) -> bool:
    """This is one of the protocol's, and not a tool's own."""
    return any(base.__module__.startswith(_PACKAGES) for base in kind.__mro__)
