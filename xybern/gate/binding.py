"""An approval is bound to more than the names and arguments of its call.

Two calls with equal arguments can do different things: for another customer, in another folder, or on another object.
"""

import os
import weakref
from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

from xybern.gate.context import Session
from xybern.model.record import sha256
from xybern.model.request import Binding
from xybern.util import background
from xybern.util.bounded_cache import BoundedCache
from xybern.values.attributes import attributes
from xybern.values.form import UNREADABLE, clean_text, encode, is_scalar, plain, unreadable_parts
from xybern.values.masking import mask

_SIMPLE = (str, int, float, Enum, type(None))
_MAX_SHOWN = 20  # This applies to objects, and to the attributes of each.
_MAX_SHOWN_TEXT = 500
_UNREADABLE = UNREADABLE.encode()


class _Plain:
    """An object that is larger than one of these holds data that its attributes do not show."""


_tokens = BoundedCache()
_first_alike = BoundedCache()


def bind(
    session: Session,
    prompt: str | None,
    context: Mapping[str, object],
    arguments: object,
    encoded: bytes,
    paused_run: str | None = None,
) -> Binding:
    """Bind a call to its conversation or prompt, and to whatever its arguments' JSON form leaves out."""
    if session.is_conversation and not session.is_generated:
        asker: list[object] = [session.id]
    elif paused_run is not None:  # Another request may resume it, and the chain is all that they share.
        asker = [paused_run]
    else:
        asker = [prompt, None if session.user else session.visitor]
    places = dict(context) if context.keys() & {"folder", "server"} else {"folder": _working_folder(), **context}
    objects = {"receiver": _receivers(places.pop("receiver", None))}
    if _UNREADABLE in encoded:
        objects["unreadable arguments"] = unreadable_parts(arguments)
    if session.attributes:  # They may be all that tells two users apart.
        places["user's attributes"] = session.attributes
    described = plain(places)
    identities = [_identity(part) for parts in objects.values() for part in parts]
    digest, resource = sha256(encode([asker, described, identities])), sha256(encode([described, identities]))
    described |= {name: _shown(parts) for name, parts in objects.items() if parts}
    return Binding(digest, mask({name: value for name, value in described.items() if value is not None}), resource)


def _working_folder() -> str | None:
    try:
        with background.blocking():
            return os.getcwd()
    except FileNotFoundError:
        return None


def _receivers(subject: object) -> list[object]:
    """Give the objects that a tool acts through. A plain function has none, unless it closes over some values."""
    kind = type(subject)
    if issubclass(kind, MethodType | BuiltinMethodType):
        return [subject.__self__]  # type: ignore[attr-defined]
    if issubclass(kind, partial):
        return [*_receivers(subject.func), *subject.args]  # type: ignore[attr-defined]
    if kind is FunctionType and hasattr(subject, "__wrapped__"):
        import inspect  # A coding agent's hook has no time for this, and a program has it already.

        return _receivers(inspect.unwrap(subject))  # type: ignore[arg-type]
    return [] if subject is None or (kind is FunctionType and not _state(subject)) else [subject]


def _identity(subject: object) -> object:
    """Give a value that is equal only for the same object in the same state.

    An object that its simple attributes describe in full is known by them, so that it can be built again for a retry.
    """
    state = [_name(subject), _state(subject)]
    if _is_simple(type(subject)) or issubclass(type(subject), (type, FunctionType, ModuleType)):
        return state
    is_whole = type(subject).__basicsize__ <= _Plain.__basicsize__ and len(state[1]) == len(attributes(subject))
    if is_whole:
        key = encode(state)
        first = _first_alike.get(key, lambda: None)
        if first() is None or first() is subject:
            _first_alike.put(key, _reference(subject))
            return state
    known, token = _tokens.get(id(subject), (None, None))
    if known is None or known() is not subject:  # Python gives a freed object's id to the next one.
        token = os.urandom(16).hex()
        _tokens.put(id(subject), (_reference(subject), token))
    return [state, token]


def _reference(subject: object) -> Callable[[], object]:
    try:
        return weakref.ref(subject)
    except TypeError:
        return lambda: subject


def _name(subject: object) -> str:
    is_named = issubclass(type(subject), (type, FunctionType, ModuleType))
    return clean_text((subject if is_named else type(subject)).__name__)  # type: ignore[attr-defined]


def _is_simple(kind: type) -> bool:
    return issubclass(kind, _SIMPLE) or (is_scalar(kind) and issubclass(kind, os.PathLike))


def _state(subject: object) -> dict[str, Any]:
    """Give the simple values that an object holds, or that a function closes over."""
    if _is_simple(type(subject)):
        return {"value": hex(subject) if type(subject) is int and subject.bit_length() > 64 else plain(subject)}
    state = {}
    for name, value in attributes(subject).items():
        if _is_simple(type(value)):
            state[name] = plain(value)
        elif type(subject) is FunctionType and type(value) is not FunctionType:
            state |= {f"{name}.{inner}": part for inner, part in _state(value).items()}
    return state


def _shown(objects: list[object]) -> object:
    """Private attributes bind an approval too, but may be credentials under any name, and so are left out."""
    shown = []
    for subject in objects[:_MAX_SHOWN]:
        public = [(name, value) for name, value in _state(subject).items() if "._" not in f".{name}"]
        values = {name: value for name, value in public[:_MAX_SHOWN] if len(str(value)) <= _MAX_SHOWN_TEXT}
        shown.append({_name(subject): values} if values else _name(subject))
    return shown[0] if len(objects) == 1 else shown
