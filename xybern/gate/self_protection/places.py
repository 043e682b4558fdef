"""This module holds the files that agents may not use."""

import os
from enum import Enum, auto


class Level(Enum):
    WHOLE = auto()  # Nothing in it may be read or changed.
    SETTINGS = auto()  # It may be read.
    FOLDER = auto()  # It may not be replaced or removed, and what is in it is free.

    def forbids(self, use: str) -> bool:
        return self is Level.WHOLE or (use != "read" if self is Level.SETTINGS else use in ("write", "delete"))


class Places:
    def __init__(self) -> None:
        self.guards: dict[str, Level] = {}  # The keys are absolute paths.
        self.names: tuple[str, ...] = ("xybern",)  # A text that names one of them holds one of these.
        self._folded: dict[str, str] = {}  # Some file systems ignore case.

    def protect(self, path: str, guard: Level) -> None:
        path = os.path.expanduser(path)
        for spelling in (os.path.abspath(path), os.path.realpath(path)):
            self.guards[spelling] = guard
            self._folded[spelling.lower()] = spelling
            if (name := os.path.basename(spelling).lower()) and not any(each in name for each in self.names):
                self.names += (name,)

    def forbid(self, use: str, path: str, resolved: dict[str, str]) -> bool:
        """Says whether this use of a plain path touches a place. `resolved` keeps folders' real paths for one call."""
        if "\0" in path:
            return False
        folder, name = os.path.split(path)
        if folder not in resolved:
            resolved[folder] = _real_folder(folder)
        real = os.path.join(resolved[folder], name)
        if name in ("", os.curdir, os.pardir) or (use != "delete" and os.path.islink(real)):
            real = os.path.realpath(real)
        return any(self._touch(use, spelling.lower()) for spelling in {real, os.path.abspath(path)})

    def _touch(self, use: str, path: str) -> bool:
        if use != "delete" and not path.startswith(tuple(self._folded)):
            return False
        for folded, place in self._folded.items():
            guard = self.guards[place]
            is_inside = path == folded or (guard is not Level.FOLDER and path.startswith(folded + os.sep))
            if is_inside and guard.forbids(use):
                return True
            is_above = use == "delete" and folded.startswith(os.path.join(path, ""))
            if is_above and guard is not Level.FOLDER and os.path.lexists(place):
                return True
        return False


def _real_folder(folder: str) -> str:
    """Most words with slashes are no paths, and there is no link to look for beneath a folder that is missing."""
    first = folder.partition(os.sep)[0]
    is_missing = first and os.pardir not in folder and not os.path.lexists(first)
    return os.path.join(os.getcwd(), os.path.normpath(folder)) if is_missing else os.path.realpath(folder)
