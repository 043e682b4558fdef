"""Any Python value has a JSON form, which is what rules judge and the ledger keeps."""

import hashlib
import math
import os
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any

import msgspec

from xybern.util import interrupts
from xybern.values.containers import UNLOADED, container_of, names_of, stored

MAX_BYTES = 32 << 20
MAX_MESSAGE = MAX_BYTES + (4 << 20)  # This allows for all that travels beside the arguments.
MAX_VALUES = 4_000_000  # Each takes far more memory than the few bytes that it may take in JSON.
MAX_DEPTH = 64

# A value with no JSON form becomes {UNREADABLE: what it was}. Every test reads that as unknown.
UNREADABLE = "$unreadable"

_LARGEST_INTEGER = 1 << 4096
_LONGEST_SPELLED_BYTES = 1024
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\r"))
_WITHOUT_CONTROLS = bytes.maketrans(_CONTROLS, b"?" * len(_CONTROLS))
_PRINTABLE = bytes(set(range(32, 127)) - set(b"?"))

encode = msgspec.json.Encoder(order="deterministic").encode  # Sorted keys give equal values equal bytes.


class OverLimit(ValueError):
    """The arguments are too large or too deep to judge whole."""


_TOO_LARGE = f"The arguments are over the limit of {MAX_BYTES >> 20} MiB"
_TOO_MANY = f"The arguments are over the limit of {MAX_VALUES:,} values"
_TOO_DEEP = f"The arguments are over the limit of {MAX_DEPTH} levels deep"


def unreadable(what: str) -> dict[str, str]:
    return {UNREADABLE: what}


def plain(value: object) -> Any:
    """Copy `value` into JSON's types, without consuming an iterator or calling an unknown object's methods."""
    return _Copy().of(value)


def unreadable_parts(value: object) -> list[object]:
    """Give the objects that the JSON form of `value` leaves out, in order."""
    copy = _Copy()
    copy.of(value)
    return copy.unreadable


def snapshot(arguments: object) -> tuple[dict[str, Any], bytes]:
    """Give the arguments as they are now, and encoded. A value that is not a mapping is named `input`."""
    copy = {} if arguments is None else _Copy().of(arguments)
    if type(copy) is not dict:
        copy = {"input": copy}
    encoded = encode(copy)
    if len(encoded) > MAX_BYTES:
        raise OverLimit(_TOO_LARGE)
    return copy, encoded


def require_few_values(document: bytes, spare: int = 0) -> None:
    """Refuse JSON with too many values before it is parsed, by the commas and brackets outside its strings."""
    if len(document) < MAX_VALUES:
        return
    signs = document.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, bytes(set(range(256)) - set(b'",[{')))
    count = in_string = 0
    for start in range(0, len(signs), 1 << 20):
        pieces = signs[start : start + (1 << 20)].split(b'"')
        count += sum(map(len, pieces[in_string::2]))
        in_string = (in_string + len(pieces) - 1) % 2
    if count > MAX_VALUES + spare:
        raise OverLimit(_TOO_MANY)


def clean_text(text: str) -> str:
    """Spell out lone surrogates, which UTF-8 cannot carry."""
    try:
        return text if text.isascii() or text.encode() else ""
    except UnicodeEncodeError:
        return text.encode(errors="backslashreplace").decode()


class _Copy:
    """It counts down the characters and the values that are left, so that shared parts cannot blow it up."""

    __slots__ = ("characters", "parents", "unreadable", "values")

    def __init__(self) -> None:
        self.characters, self.values = MAX_BYTES, MAX_VALUES
        self.parents: list[int] = []
        self.unreadable: list[object] = []

    def of(self, value: Any) -> Any:
        kind: type = type(value)  # isinstance would wake a lazy proxy through its __class__.
        if kind is dict or kind is list:
            return self._of_parts(value, value)
        if kind is str:
            self.characters -= len(value)
            if self.characters < 0:
                raise OverLimit(_TOO_LARGE)
            return clean_text(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            return value if abs(value) < _LARGEST_INTEGER else self._left_out(value, "a huge integer")
        if kind is float:
            return value if math.isfinite(value) else self._left_out(value, repr(value))
        try:
            simpler = _simplifier(kind)(value)
        except OverLimit:
            raise
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:  # It is half made, closed or changing.
            interrupts.reraise(error)
            simpler = UNLOADED
        if simpler is UNLOADED:
            return self._left_out(value, kind.__name__)
        return self._of_parts(simpler, value) if type(simpler) in (dict, list) else self.of(simpler)

    def _of_parts(self, parts: Any, whole: object) -> Any:
        parents = self.parents
        if id(whole) in parents:
            return unreadable("a cycle")
        if len(parents) >= MAX_DEPTH:
            raise OverLimit(_TOO_DEEP)
        self.values -= len(parts) or 1
        if self.values < 0:
            raise OverLimit(_TOO_MANY)
        parents.append(id(whole))
        copy, size = parts.copy(), 0
        if is_mapping := type(copy) is dict:
            for key in copy:
                if type(key) is not str or not key.isascii():
                    copy = self._with_text_keys(copy)
                    break
                size += len(key)
        for place, part in copy.items() if is_mapping else enumerate(copy):
            kind = type(part)
            if kind is str and part.isascii():
                size += len(part)
            elif kind is dict or kind is list:
                copy[place] = self._of_parts(part, part)
            elif not ((kind is int or kind is float) and -1e18 < part < 1e18):
                copy[place] = self._left_out(whole, "not loaded") if part is UNLOADED else self.of(part)
        self.characters -= size
        if self.characters < 0:
            raise OverLimit(_TOO_LARGE)
        parents.pop()
        return copy

    def _with_text_keys(self, mapping: dict[Any, Any]) -> dict[str, Any]:
        """1 and "1" are two keys, and neither value may hide the other."""
        renamed: dict[str, Any] = {}
        for key, part in mapping.items():
            form = self.of(key)
            name = form if type(form) is str else encode(form).decode()
            if name in renamed:
                name += "'"
            while name in renamed:
                name += str(len(renamed))
            renamed[name] = part
        return renamed

    def _left_out(self, value: object, what: str) -> dict[str, str]:
        self.unreadable.append(value)
        self.values -= 1
        return unreadable(what)


@lru_cache(maxsize=1024)
def _simplifier(kind: type) -> Callable[[Any], Any]:
    """Give one step toward JSON: the outer value becomes a built-in type, and its parts stay as they are."""
    if issubclass(kind, Enum):
        return lambda member: member._value_
    if simplify := next((_SCALARS[name] for name in names_of(kind) if name in _SCALARS), None):
        return simplify
    container = container_of(kind)  # type: ignore[arg-type]
    is_set = issubclass(kind, set | frozenset)

    def opened(value: object) -> Any:
        if container is None or (parts := container.parts(value)) is None:
            return UNLOADED
        return sorted(parts, key=lambda member: encode(plain(member))) if is_set and len(parts) <= MAX_VALUES else parts

    return opened


def is_scalar(kind: type) -> bool:
    return issubclass(kind, Enum) or not _SCALARS.keys().isdisjoint(names_of(kind))


def _text_of_bytes(value: Any) -> str:
    """A file's bytes take a character each. Those that are not text are `?`, and a digest of them ends it."""
    if memoryview(value).nbytes > MAX_BYTES:
        raise OverLimit(_TOO_LARGE)
    data = bytes(memoryview(value))
    if len(data) <= _LONGEST_SPELLED_BYTES:
        return data.decode(errors="backslashreplace")
    readable = data.translate(_WITHOUT_CONTROLS).decode(errors="surrogateescape").encode(errors="replace")
    if readable == data:
        return data.decode()
    rest = hashlib.sha256(data.translate(None, _PRINTABLE)).hexdigest()
    return f"{readable.decode()} [binary {rest}]"


def without_noise(text: str) -> str:
    """Keep only those runs of text in a binary file that are too long to be there by chance."""
    is_binary = re.fullmatch(r" \[binary \w{64}]", text[-74:]) is not None
    return "\n".join(re.findall(r"[^?]{16,}", text)) if is_binary else text


def _number(value: Decimal) -> int | float | str:
    """Give the number if JSON holds it exactly, and otherwise its digits, which rules read as a number too."""
    if not value.is_finite():
        return math.nan
    if value == value.to_integral_value() and value.adjusted() < 100:
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else str(value)


def _array(value: Any) -> Any:
    if value.size > MAX_VALUES:
        raise OverLimit(_TOO_MANY)
    listed = value.tolist()
    return UNLOADED if type(listed) is type(value) else listed  # A long double gives itself back.


def _range(value: range) -> list[int]:
    if value[MAX_VALUES:]:
        raise OverLimit(_TOO_MANY)
    return list(value)


_SCALARS: dict[str, Callable[[Any], Any]] = {
    "builtins.str": str.__str__,
    "builtins.int": int.__int__,
    "builtins.float": float.__float__,
    "builtins.bytes": _text_of_bytes,
    "builtins.bytearray": _text_of_bytes,
    "builtins.memoryview": _text_of_bytes,
    "builtins.range": _range,
    "collections.UserString": lambda value: value.data,
    "decimal.Decimal": _number,
    "datetime.datetime": datetime.isoformat,
    "datetime.date": date.isoformat,
    "datetime.time": time.isoformat,
    "datetime.timedelta": timedelta.total_seconds,
    "numpy.generic": _array,
    "numpy.ndarray": _array,
    "pydantic.root_model.RootModel": lambda model: stored(model).get("root"),
    **dict.fromkeys(
        ("pathlib.PurePath", "pathlib._local.PurePath", "anyio.Path", "posix.DirEntry", "nt.DirEntry"), os.fsdecode
    ),
    **dict.fromkeys(
        (
            "httpx.URL",
            "ipaddress._IPAddressBase",
            "pydantic.networks._BaseMultiHostUrl",
            "pydantic.networks._BaseUrl",
            "pydantic_core._pydantic_core.Url",
            "uuid.UUID",
            "yarl.URL",
        ),
        str,
    ),
}
