"""These tell a framework's objects apart, and change the texts in its results, without importing it.

Like `map_texts`, these give back the very object that they were given if nothing in it changes.
"""

from collections.abc import Callable
from copy import copy
from operator import is_not
from typing import Any

from xybern.values.results import Filter, map_texts


def kinds_of(thing: object) -> set[str]:
    """This gives the names of its class and of those that it derives from."""
    return {kind.__name__ for kind in type(thing).__mro__}


def map_fields(thing: Any, change: Filter, *names: str) -> Any:
    """This changes only these fields, since the others hold ids and tags."""
    changes = {name: new for name in names if (new := map_texts(old := getattr(thing, name), change)) is not old}
    changed = copy(thing) if changes else thing
    for name, value in changes.items():
        object.__setattr__(changed, name, value)  # past frozen classes and validators
    return changed


def map_parts(parts: list[Any], change: Filter, reshape: Callable[[Any, Filter], Any]) -> list[Any]:
    changed = [reshape(part, change) for part in parts]
    return changed if any(map(is_not, changed, parts)) else parts
