"""A call's `context` comes from its tool: the folder, the MCP server, and what tells it from another instance."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from functools import lru_cache
from itertools import islice
from pathlib import PurePath
from types import FunctionType
from typing import Any
from uuid import UUID

from xybern.adapters._core import addresses
from xybern.adapters._core.folders import folder_of
from xybern.adapters._core.holdings import Holder, holders, is_library, values_of

_SIMPLE = (str, int, float, Enum, PurePath, UUID)
_ADDRESS = re.compile(
    r"(^|_)(ur[il]|dsn|host|port|database|db_?name|db_file|db_path|bucket|endpoint|region|account|project|tenant)$"
)
# Values that differ from one request to the next. No retry would match an approval that was bound to them.
_PASSING = re.compile(
    r"count$|calls$|^_*last_|time(stamp)?$|_at$|^now$|nonce|(request|trace|span|run|call|correlation)_id$"
)
_MCP_CLIENT = re.compile(r"^(mcpadapt|langchain_mcp|fastmcp\.server\.(providers\.)?proxy)|\._?mcp")
# What leads away from the tool, to things that change as the program runs.
_NOT_THE_TOOLS = frozenset({"agent", "_agent", "team", "_team", "model", "llm", "env", "headers", "logger", "_loop"})
_DEEPEST, _WIDEST = 3, 64


class Resource(Mapping[str, object]):
    """It is worked out when first read, which most calls never need. `subjects` are the tool or its functions."""

    __slots__ = ("_held", "_places", "_server_name", "_subjects")

    def __init__(self, *subjects: object) -> None:
        self._subjects = subjects
        self._places: dict[str, object] | None = None
        self._server_name: str | None = None

    @property
    def server_name(self) -> str | None:
        """Where an MCP tool's framework does not tell, the client beneath it will."""
        if any(type(each) is FunctionType and not is_library(each.__module__ or "") for each in self._subjects):
            return None  # The program's own function may hold a client, and do anything else besides.
        self._where()
        return self._server_name

    def __getitem__(self, name: str) -> object:
        places = self._where()
        return _receiver(self._held) if name == "receiver" else places[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._where(), "receiver"])

    def __len__(self) -> int:
        return len(self._where()) + 1

    def _where(self) -> dict[str, object]:
        if self._places is None:
            held = self._held = holders(self._subjects)
            if any(holder.is_a_librarys and _MCP_CLIENT.search(holder.module) for holder in held):
                (address, self._server_name), self._held = _server(held), []
                self._places = {"server": address}
            else:
                self._places = {} if (folder := folder_of(held)) is None else {"folder": folder}
        return self._places


def _receiver(held: Sequence[Holder]) -> object:
    """Frameworks build tools anew for each request, so a stand-in with the tool's settings identifies it."""
    settings: dict[str, object] = {}
    names = []
    for holder in held:
        own = {} if holder.is_a_librarys else _simple(holder.values)
        own |= {path: value for path, value in _within(holder.values) if _ADDRESS.search(path.rpartition(".")[2])}
        names += [holder.name] if own else []
        settings |= {f"{holder.name}.{name}" if name in settings else name: value for name, value in own.items()}
    return _stand_in(names[0], tuple(settings.items())) if settings else None


def _simple(values: dict[str, Any]) -> dict[str, object]:
    simple = {name: value for name, value in values.items() if issubclass(type(value), _SIMPLE)}
    return {name: str(v) if type(v) is UUID else v for name, v in simple.items() if not _PASSING.search(name)}


@lru_cache(maxsize=1024)
def _stand_in(name: str, settings: tuple[tuple[str, object], ...]) -> object:
    """Equal settings give the very same object, which is how an approval knows its receiver again."""
    stand_in = type(name, (), {})()
    vars(stand_in).update(settings)
    return stand_in


def _within(values: Mapping[Any, Any], depth: int = _DEEPEST) -> Iterator[tuple[str, Any]]:
    """This gives the simple values here and below, nearest first. A URL or a command's words become text."""
    deeper = []
    for name, value in list(islice(values.items(), _WIDEST)):
        kind = type(value)
        if type(name) is not str or name in _NOT_THE_TOOLS:
            continue
        if issubclass(kind, _SIMPLE):
            yield name, value
        elif kind.__name__ in ("URL", "AnyUrl"):
            yield name, str(value)
        elif kind is list and name == "args":
            yield name, " ".join(word for word in value if type(word) is str)
        elif kind.__name__ == "ClientSession" and kind.__module__.startswith("mcp."):
            yield "session_server", addresses.of_session(value)
            yield "session_name", addresses.name_of(value)
        elif depth:
            deeper.append((name, value if kind is dict else values_of(value)))
    for name, inner in deeper:
        yield from ((f"{name}.{path}", value) for path, value in _within(inner, depth - 1))


def _server(held: Sequence[Holder]) -> tuple[str, str | None]:
    """This gives its address, and the name that the program gave it or else its own."""
    found: dict[str, Any] = {}
    for holder in held:
        for path, value in _within(holder.values):
            found.setdefault(path.rpartition(".")[2].lstrip("_"), value)
    given = (name for holder in held if type(name := holder.values.get("server_name")) is str)
    return _address(found), next(given, None) or str(found.get("session_name", "")) or None


def _address(found: Mapping[str, Any]) -> str:
    """Its name stands in where the framework keeps no address."""
    if url := found.get("url") or found.get("server_url") or found.get("command_or_url"):
        return addresses.of_url(url)
    if "command" in found:
        return f"{found['command']} {found.get('args', '')}".strip()
    return str(found.get("session_server") or found.get("server_name") or addresses.UNNAMED)
