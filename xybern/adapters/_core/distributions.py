"""Folder names say what is installed. Importing importlib.metadata would take a third of connect()'s time."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


class Distribution(NamedTuple):
    version: str
    metadata: str  # its .dist-info folder


def find(names: Iterable[str]) -> Distribution | None:
    installed = _installed(tuple(sys.path))
    return next(filter(None, (installed.get(_normalised(name)) for name in names)), None)


def entry_points(group: str) -> list["EntryPoint"]:
    for distribution in _installed(tuple(sys.path)).values():
        with suppress(OSError), open(os.path.join(distribution.metadata, "entry_points.txt"), "rb") as file:
            if f"[{group}]".encode() in file.read():
                from importlib import metadata

                return list(metadata.entry_points(group=group))
    return []


@lru_cache(maxsize=1)
def _installed(search_path: tuple[str, ...]) -> dict[str, Distribution]:
    found: dict[str, Distribution] = {}
    for folder in search_path:
        with suppress(OSError, TypeError):
            for entry in os.listdir(folder or "."):
                if entry.endswith((".dist-info", ".egg-info")):
                    name, version, *_ = [*entry.rpartition(".")[0].split("-"), ""]
                    found.setdefault(_normalised(name), Distribution(version, os.path.join(folder, entry)))
    return found


def _normalised(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")
