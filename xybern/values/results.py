"""Changing the texts in a tool's result while keeping its shape."""

import copy
from collections.abc import Callable
from enum import Enum
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from xybern.values.form import MAX_DEPTH


def map_texts(value: Any, change: Callable[[str], str], depth: int = 0) -> Any:
    """A copy with `change` applied to each text, or `value` itself if that changes none."""
    if depth > MAX_DEPTH:
        raise ValueError(f"the result is more than {MAX_DEPTH} levels deep")
    if isinstance(value, str) and not isinstance(value, Enum):
        changed = change(value)
        return value if changed == value else changed
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        return value if (changed := change(text)) == text else changed.encode(errors="surrogateescape")
    if isinstance(value, GeneratorType):
        return (map_texts(item, change, depth + 1) for item in value)
    if isinstance(value, AsyncGeneratorType):
        return (map_texts(item, change, depth + 1) async for item in value)

    parts = _parts(value)
    changes = {key: new for key, part in parts.items() if (new := map_texts(part, change, depth + 1)) is not part}
    if not changes:
        return value
    if isinstance(value, list | tuple | set | frozenset):
        items = (parts | changes).values()
        return getattr(type(value), "_make", type(value))(items)  # a named tuple is made from its fields
    rebuilt = copy.copy(value)
    for key, part in changes.items():
        if isinstance(rebuilt, dict):
            rebuilt[key] = part
        else:
            object.__setattr__(rebuilt, key, part)  # past frozen classes and validators
    return rebuilt


def _parts(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple | set | frozenset):
        return dict(enumerate(value))
    for listing in ("__pydantic_fields__", "__dataclass_fields__", "__struct_fields__", "__fields__"):
        if names := getattr(type(value), listing, None):
            return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return {}
