"""This is what is known of a shell at one point in a line."""

import posixpath
from collections.abc import Collection

from msgspec import Struct

from xybern.charter.shell.words import ANY, START, common, is_literal, joined

_MAX_FOLDERS = 32

Folder = tuple[str, str]  # This is a path, and a folder that must be missing for the shell to be there.


class State(Struct, frozen=True):
    variables: dict[str, tuple[str, ...]]
    folders: tuple[Folder, ...] = ((START, ""),)  # The shell is in one of these.

    def value(self, name: str) -> str:
        return (self.variables.get(name) or (ANY,))[0]

    def setting(self, variables: dict[str, tuple[str, ...]]) -> "State":
        return State(self.variables | variables, self.folders) if variables else self

    def restoring(self, names: Collection[str], before: "State") -> "State":
        kept = {name: value for name, value in self.variables.items() if name not in names}
        return State(kept | {name: before.variables[name] for name in names if name in before.variables}, self.folders)

    def inside(self, folder: str) -> "State":
        folders = tuple(dict.fromkeys((normal(joined(path, folder)), unless) for path, unless in self.folders))
        moved = {"OLDPWD": (self.value("PWD"),), "PWD": (normal(joined(self.value("PWD"), folder)),)}
        return State(self.variables | moved, folders)

    def failing_to_enter(self, folder: str) -> "State":
        folders = tuple((path, unless or normal(joined(path, folder))) for path, unless in self.folders)
        return State(self.variables, folders)

    def for_child(self, names: Collection[str]) -> "State":
        """A new shell has only the variables that were exported, and only these `names` are sure to have been."""
        return State(
            {name: value if name in names else (ANY,) for name, value in self.variables.items() if name != "IFS"},
            self.folders,
        )

    def either(self, other: "State") -> "State":
        """Returns what is known when the shell may be in this state or in the other."""
        if other is self or other == self:
            return self
        variables = {}
        for name in self.variables.keys() | other.variables.keys():
            mine, theirs = self.variables.get(name, (ANY,)), other.variables.get(name, (ANY,))
            is_plain = len(mine) == len(theirs) == 1 and name != "@"
            variables[name] = mine if mine == theirs else (common(mine + theirs),) if is_plain else (ANY,)
        folders = tuple(dict.fromkeys(self.folders + other.folders))
        if len(likely := [path for path, unless in folders if not unless]) == 1 and self.folders != other.folders:
            variables["PWD"] = (likely[0],)
        return State(variables, folders if len(folders) <= _MAX_FOLDERS else ((ANY, ""),))

    def after_repeating(self, changed: "State") -> "State":
        """Returns what is known however often a loop repeats the change."""
        merged = self.either(changed)
        unknown = {name: (ANY,) for name, value in merged.variables.items() if value != self.variables.get(name)}
        moves = {path for path, unless in merged.folders if not unless} - {path for path, _ in self.folders}
        return State(merged.variables | unknown, ((ANY, ""),) if moves else merged.folders)


def normal(path: str) -> str:
    """`cd` takes `..` off the path as it is written, without following links."""
    root, _, rest = path.partition("/")
    if not root:
        return posixpath.normpath(path) if is_literal(path) else path
    rest = posixpath.normpath(rest.lstrip("/")) if is_literal(rest) else rest
    return root if rest == "." else f"{root}/{rest}"
