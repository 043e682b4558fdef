"""This module changes the texts in a result or in stored arguments, and keeps the value's shape."""

import sys
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from operator import is_not
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from msgspec import Struct

from xybern.values import labels
from xybern.values.containers import UNLOADED, Container, container_of, names_of, stored, with_fields
from xybern.values.errors import filtered_error
from xybern.values.form import MAX_DEPTH, is_scalar
from xybern.values.labels import MASK, Secrecy

_HOLD_NO_DATA = (type, ModuleType, FunctionType, MethodType, BuiltinFunctionType)
_MAX_WORDS = 200  # A longer list is not read as a command.


def unchanged(text: str) -> str:
    return text


class Filter(Struct, frozen=True):
    """A filter says what is done to each text."""

    hide: Callable[[str], str]
    by_name: bool = False  # It also hides a value that its key marks as a credential.
    max_length: int | None = None
    only_looks: bool = False  # It raises `WouldChange` in place of changing, and runs none of the program's code.

    def __call__(self, text: str) -> str:
        text = self.hide(text)  # Shortening first could make a secret unrecognisable.
        return text if self.max_length is None or len(text) <= self.max_length else text[: self.max_length - 1] + "…"


class WouldChange(Exception):
    """A filter that only looks has found something."""


class Unwalkable(ValueError):
    """Part of the value may hold texts that cannot be reached or changed."""


def map_texts(value: Any, change: Filter) -> Any:
    """Give a copy with `change` applied to each text, or `value` itself if that changes none."""
    return _ResultWalk(change).changed(value, Secrecy.NONE)


def map_error(error: Exception, change: Filter) -> Exception:
    """Change an error's texts in place, or where that cannot be done, make another that is caught like it."""

    def change_part(name: str, part: object) -> object:
        try:
            return map_texts({name: part}, change)[name]
        except Unwalkable:
            return part  # What shows of it in the error's message is dealt with there.

    return filtered_error(error, change, change.hide, change_part)


class _ResultWalk:
    def __init__(self, change: Filter) -> None:
        self._change = change
        self._open: dict[int, bool] = {}  # This says of each enclosing container whether a part leads back to it.
        self._done: dict[tuple[int, Secrecy], tuple[object, object]] = {}
        self._keys: dict[str, str] = {}

    def changed(self, value: Any, secrecy: Secrecy) -> Any:
        kind: type = type(value)
        if kind is str:
            new = self._text(value, secrecy)
        elif value is None or kind is bool or value is UNLOADED:
            return value
        elif kind is int or kind is float:
            new = MASK if secrecy and labels.is_credential(str(value), secrecy) else value
        elif container := container_of(kind):
            new = self._container(value, container, secrecy)
        else:
            new = self._other(value, secrecy)
        if new is not value and self._change.only_looks:
            raise WouldChange
        return new

    def _text(self, text: str, secrecy: Secrecy) -> str:
        new = self._change(labels.hidden(text) if secrecy and labels.is_credential(text, secrecy) else text)
        return text if new == text else new

    def _container(self, value: Any, container: Container, secrecy: Secrecy) -> Any:
        identity = id(value)
        if identity in self._open:
            self._open[identity] = True
            return value
        if done := self._done.get((identity, secrecy)):
            return done[1]
        if len(self._open) > MAX_DEPTH:
            raise Unwalkable(f"it is more than {MAX_DEPTH} levels deep")
        if (parts := container.parts(value)) is None:
            return self._unreachable(value)
        self._open[identity] = False
        if type(parts) is dict:
            changed: Any = self._fields(parts, secrecy, renames=not container.has_fields)
        else:
            changed = self._items(parts, secrecy, getattr(type(value), "_fields", None))
        if self._open.pop(identity) and changed is not parts:
            raise Unwalkable(f"a {type(value).__name__} in it contains itself")
        new = value if changed is parts else container.rebuilt(value, changed)
        self._done[identity, secrecy] = value, new
        return new

    def _fields(self, parts: dict[Any, Any], around: Secrecy, renames: bool) -> dict[Any, Any]:
        levels = labels.of_fields(parts, around) if self._change.by_name else [around] * len(parts)
        changed: dict[Any, Any] = {}
        differs = False
        for (key, part), secrecy in zip(parts.items(), levels, strict=True):
            name = self._key(key) if renames and type(key) is str else key
            while name in changed:
                name = f"{name} {len(changed)}"
            new = changed[name] = self.changed(part, secrecy)
            differs = differs or new is not part or name != key
        return changed if differs else parts

    def _key(self, key: str) -> str:
        if key not in self._keys:
            self._keys[key] = self._change.hide(key)
        return self._keys[key]

    def _items(self, parts: list[Any], around: Secrecy, names: object) -> list[Any]:
        if not self._change.by_name:
            changed = [self.changed(part, around) for part in parts]
        elif type(names) is tuple and len(names) == len(parts):
            changed = list(map(self.changed, parts, labels.of_fields(dict(zip(names, parts, strict=True)), around)))
        else:
            changed = self._as_command(list(map(self.changed, parts, labels.of_items(parts, around))))
        return changed if any(map(is_not, changed, parts)) else parts

    def _as_command(self, words: list[Any]) -> list[Any]:
        """A short option such as `-p` marks a secret only to some programs, so their words are read as one line."""
        if not 1 < len(words) < _MAX_WORDS or any(type(word) is not str for word in words):
            return words
        if not any(word.startswith("-") for word in words):
            return words
        joined = [word.replace(" ", "\0") for word in words]
        masked = self._change.hide(" ".join(joined)).split(" ")
        if len(masked) != len(words):
            return words
        return [
            word if new == old else new.replace("\0", " ") for word, old, new in zip(words, joined, masked, strict=True)
        ]

    def _other(self, value: Any, secrecy: Secrecy) -> Any:
        kind: type = type(value)
        if issubclass(kind, (Enum, range, *_HOLD_NO_DATA)):
            return value
        if issubclass(kind, str):
            text = str.__str__(value)
            return value if (new := self._text(text, secrecy)) is text else new
        if issubclass(kind, bytes | bytearray | memoryview):
            text = bytes(value).decode(errors="surrogateescape")
            if (new := self._text(text, secrecy)) is text:
                return value
            return (bytearray if kind is bytearray else bytes)(new.encode(errors="surrogateescape"))
        if "numpy.ndarray" in names_of(kind):
            listed = value.tolist() if value.dtype.kind in "OSUT" else None
            return value if (items := self.changed(listed, secrecy)) is listed else sys.modules["numpy"].array(items)
        if is_scalar(kind):
            return value if self._change.only_looks else self._unless_shown(value, secrecy)
        if _is_pending(kind):
            return value if self._change.only_looks else self._pending(value, secrecy)
        if issubclass(kind, Iterable) or hasattr(kind, "__getitem__"):
            return self._unreachable(value)
        changed = self._container(value, _OBJECT, secrecy)
        return changed if self._change.only_looks else self._unless_shown(changed, Secrecy.NONE)

    def _unreachable(self, value: object) -> object:
        if self._change.only_looks or self._change.hide is unchanged:
            return value
        raise Unwalkable(f"the items of a {type(value).__name__} cannot be read; return a list, a dict or text")

    def _unless_shown(self, value: object, secrecy: Secrecy) -> object:
        """A model is given such an object as text. If that text has something to hide, it replaces the object."""
        for text in (str(value), repr(value)):
            if self._change.hide(text) != text or labels.is_credential(text, secrecy):
                return self._text(text, secrecy)
            secrecy = Secrecy.NONE
        return value

    def _pending(self, value: Any, secrecy: Secrecy) -> Any:
        """What is yet to come is changed as it comes."""
        change, names = self._change, names_of(type(value))

        def later(result: object) -> Any:
            return _ResultWalk(change).changed(result, secrecy)

        if "concurrent.futures._base.Future" in names:
            return _chained(value, later, change)
        if isinstance(value, Awaitable):
            awaited = _awaited(value, later, change)
            return value.get_loop().create_task(awaited) if "_asyncio.Future" in names else awaited  # type: ignore[attr-defined]
        return (_streamed if isinstance(value, AsyncIterable) else _iterated)(value, later, change)


def _is_pending(kind: type) -> bool:
    is_plain_iterator = issubclass(kind, Iterator) and kind.__module__ in ("builtins", "itertools")
    return (
        is_plain_iterator
        or issubclass(kind, Awaitable | AsyncIterator)
        or "concurrent.futures._base.Future" in names_of(kind)
    )


def _attributes(value: object) -> dict[str, Any]:
    """Private attributes that are objects are its machinery, such as an ORM's session."""
    attributes = stored(value).items()
    return {name: part for name, part in attributes if name[:1] != "_" or type(part) in (str, bytes, dict, list)}


_OBJECT = Container(_attributes, with_fields, has_fields=True)


@contextmanager
def _errors_changed(change: Filter) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (changed := map_error(error, change)) is error:
            raise
        raise changed from None


async def _awaited(pending: Awaitable[Any], later: Callable[[Any], Any], change: Filter) -> Any:
    with _errors_changed(change):
        return later(await pending)


async def _streamed(stream: Any, later: Callable[[Any], Any], change: Filter) -> AsyncIterator[Any]:
    with _errors_changed(change):
        try:
            async for item in stream:
                yield later(item)
        finally:
            if hasattr(stream, "aclose"):
                await stream.aclose()


def _iterated(items: Any, later: Callable[[Any], Any], change: Filter) -> Generator[Any, Any, Any]:
    with _errors_changed(change):
        sent = None
        try:
            while True:
                sent = yield later(next(items) if sent is None else items.send(sent))
        except StopIteration as finished:
            return later(finished.value)
        finally:
            if type(items) is GeneratorType:
                items.close()


def _chained(future: Any, later: Callable[[Any], Any], change: Filter) -> Any:
    chained = sys.modules["concurrent.futures"].Future()

    def finish(_: object) -> None:
        if future.cancelled():
            chained.cancel()
        if chained.set_running_or_notify_cancel():
            try:
                with _errors_changed(change):
                    chained.set_result(later(future.result()))
            except BaseException as error:
                chained.set_exception(error)

    chained.add_done_callback(lambda _: future.cancel())
    future.add_done_callback(finish)
    return chained
