"""Any Python value in its JSON form, which is what rules judge and the ledger keeps."""

import hashlib
import math
import os
import sys
from collections.abc import Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec

from xybern.util import interrupts

MAX_BYTES = 1 << 20
MAX_DEPTH = 64

# A value with no JSON form becomes {UNREADABLE: what it was}. Every test reads that as unknown.
UNREADABLE = "$unreadable"

_MAX_INTEGER_BITS = 4096
_FEW, _SHORT = 32, 2000  # so many keys and values of this length fit the limit, even with every character escaped
# By module and name, so that recognising one imports nothing.
_TEXT_TYPES = frozenset(
    {
        "httpx.URL",
        "ipaddress._IPAddressBase",
        "pydantic.networks._BaseMultiHostUrl",
        "pydantic.networks._BaseUrl",
        "pydantic_core._pydantic_core.Url",
        "uuid.UUID",
        "yarl.URL",
    }
)
_SEQUENCE_TYPES = frozenset({"builtins.list", "builtins.tuple", "builtins.dict_values", "collections.deque"})

encode = msgspec.json.Encoder(order="deterministic").encode  # sorted keys, so equal values give equal bytes


class OverLimit(ValueError):
    """Arguments too large or too deep to judge whole."""


_TOO_LARGE = "The arguments are over the limit of 1 MiB"
_TOO_DEEP = f"The arguments are over the limit of {MAX_DEPTH} levels deep"


def unreadable(what: str) -> dict[str, str]:
    return {UNREADABLE: what}


def plain(value: object) -> Any:
    """A copy of `value` made of JSON's types. It never consumes an iterator or calls an unknown object's methods."""
    return _copy(value, [], [MAX_BYTES])


def snapshot(arguments: object) -> tuple[dict[str, Any], bytes]:
    """The arguments as they are now, and encoded. A value that is not a mapping is named `input`."""
    if type(arguments) is not dict or not is_own_form(copy := arguments.copy()):
        copy = {} if arguments is None else plain(arguments)
        if type(copy) is not dict:
            copy = {"input": copy}
    encoded = encode(copy)
    if len(encoded) > MAX_BYTES:
        raise OverLimit(_TOO_LARGE)
    return copy, encoded


def is_own_form(arguments: dict[Any, Any]) -> bool:
    """Arguments that are few, flat and short need no converting, and are within the limits."""
    if len(arguments) > _FEW:
        return False
    for key, value in arguments.items():
        kind = type(value)
        if kind is str:
            if len(value) > _SHORT or not value.isascii():
                return False
        elif kind is int or kind is float:
            if not -1e300 < value < 1e300:
                return False
        elif kind is not bool and value is not None:
            return False
        if type(key) is not str or len(key) > _SHORT or not key.isascii():
            return False
    return True


def oversize_sha256(value: object) -> str:
    """Tells apart values that are too large or deep to encode. Each shared part is read once."""
    digest, seen, stack = hashlib.sha256(), {}, [value]
    while stack:
        part = stack.pop()
        if id(part) in seen:
            continue
        if type(part) not in (str, dict, list, int, float, bool, type(None)):
            seen[id(part)] = part
            stack.append(_simplify(part))
        elif isinstance(part, dict | list):
            seen[id(part)] = part
            digest.update(b"[%d" % len(part))
            stack.extend(part.items() if isinstance(part, dict) else part)
        else:
            digest.update(encode(clean_text(part) if isinstance(part, str) else plain(part)))
    return digest.hexdigest()


def clean_text(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot carry."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _copy(value: Any, parents: list[int], room: list[int]) -> Any:
    """`room` counts down a lower bound of the encoded size, so shared references cannot blow up the copy."""
    kind = type(value)
    room[0] -= len(value) + 2 if kind is str else 1
    if room[0] < 0:
        raise OverLimit(_TOO_LARGE)
    if kind is str:
        return value if value.isascii() else clean_text(value)
    if kind is dict or kind is list:
        return _copy_parts(value, id(value), parents, room)
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if value.bit_length() <= _MAX_INTEGER_BITS else unreadable("a huge integer")
    if kind is float:
        return value if math.isfinite(value) else unreadable(repr(value))
    simpler = _simplify(value)
    if type(simpler) is dict or type(simpler) is list:
        return _copy_parts(simpler, id(value), parents, room)
    return _copy(simpler, parents, room)


def _copy_parts(value: Any, identity: int, parents: list[int], room: list[int]) -> Any:
    if identity in parents:
        return unreadable("a cycle")
    if len(parents) >= MAX_DEPTH:
        raise OverLimit(_TOO_DEEP)
    parents.append(identity)
    copy: Any
    if type(value) is list:
        copy = [_copy(item, parents, room) for item in value]
    else:
        copy = {}
        for key, item in tuple(value.items()):
            name = key if type(key) is str and key.isascii() else _key_text(key)
            while name in copy:  # 1 and "1" are two keys, and neither value may hide the other
                name += "'"
            room[0] -= len(name)
            copy[name] = _copy(item, parents, room)
    parents.pop()
    return copy


def _key_text(key: object) -> str:
    name = plain(key)
    return name if isinstance(name, str) else encode(name).decode()


def _simplify(value: Any) -> Any:
    """One step toward JSON: the outer value becomes a built-in type, and its parts stay as they are."""
    try:
        return _built_in(value)
    except Exception as error:  # the object's own code failed
        interrupts.reraise(error)
        return unreadable(type(value).__name__)


def _built_in(value: Any) -> Any:
    kind = type(value)  # not isinstance, which would wake a lazy proxy through its __class__
    if issubclass(kind, Enum):
        return value.value
    if issubclass(kind, str):
        return str.__str__(value)
    if issubclass(kind, int):
        return int.__int__(value)
    if issubclass(kind, float):
        return float.__float__(value)
    if issubclass(kind, Decimal):
        return _number(value)
    if issubclass(kind, bytes | bytearray | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    if issubclass(kind, date | time):
        return value.isoformat()
    if issubclass(kind, timedelta):
        return value.total_seconds()
    if issubclass(kind, os.PathLike):
        return os.fsdecode(value)
    if issubclass(kind, Mapping):
        return dict(value)
    if issubclass(kind, Set):
        return sorted(value, key=lambda member: encode(plain(member)))
    if issubclass(kind, range):
        return list(value[: MAX_BYTES + 1])
    return _from_library(value, {f"{base.__module__}.{base.__name__}" for base in kind.__mro__})


def _from_library(value: Any, bases: set[str]) -> Any:
    kind = type(value)
    if bases & _SEQUENCE_TYPES:
        return list(value)
    if bases & _TEXT_TYPES:
        return str(value)
    if bases & {"numpy.generic", "numpy.ndarray"}:
        return value.tolist() if value.size <= MAX_BYTES else range(MAX_BYTES + 1)
    if "pydantic.root_model.RootModel" in bases:
        return value.root
    if bases & {"pydantic.main.BaseModel", "pydantic.v1.main.BaseModel"}:
        return dict(iter(value))
    if "types.SimpleNamespace" in bases:
        return dict(vars(value))
    if hasattr(kind, "__dataclass_fields__"):
        return {field.name: getattr(value, field.name) for field in sys.modules["dataclasses"].fields(value)}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in kind.__attrs_attrs__}
    if issubclass(kind, msgspec.Struct):
        return msgspec.structs.asdict(value)
    return unreadable(kind.__name__)


def _number(value: Decimal) -> int | float | str:
    """The number itself where JSON holds it exactly, and otherwise its digits, which rules read as a number too."""
    if not value.is_finite():
        return math.nan
    if value == value.to_integral_value() and value.adjusted() < 100:
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else str(value)
