"""This module compares paths that may hold wildcards, and finds the files that they stand for."""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from xybern.charter.shell.model import FileUse
from xybern.charter.shell.words import (
    ANY,
    BELOW,
    MANY,
    NAME,
    ONE,
    SET,
    STAR,
    START,
    as_glob,
    is_computed,
    is_literal,
    may_be,
)

_MAX_DEPTH = 100


def plain(path: str) -> str:
    """Returns a line's path as a file tool would be given it, with only one mark for what is computed."""
    if path.startswith("~") and is_computed(path.partition("/")[0]):
        path = path[1:]
    if ANY in path:  # In `out-$name`, the name could lead elsewhere only through a folder that starts with `out-`.
        path = re.sub(rf"(?<=\w[-_.]){ANY}", NAME, path)
    return path.replace(START, ".").replace(MANY, ANY)


def is_ruled_out(use: FileUse, start: str) -> bool:
    """Says whether the use needs a `cd` to fail, though its folder is there."""
    folder = os.path.join(start, os.path.expanduser(plain(use.unless_folder)))
    return bool(use.unless_folder) and is_literal(folder) and os.access(os.path.join(folder, ""), os.X_OK)


def matches(path: str, *, deep: bool = False) -> Iterator[str]:
    """Yields the files that a path's wildcards match now. Only with `deep` does it search whole trees."""
    if ANY in path or path.count(BELOW) > (2 if deep else 0) or path.count("/") > _MAX_DEPTH:
        return iter(())
    from glob import iglob

    return iglob(as_glob(path), recursive=deep)


def has_wildcard(path: str) -> bool:
    return STAR in path or ONE in path or SET in path


def may_climb(path: str) -> bool:
    """In some shells `.*` matches `..`."""
    return any(part.startswith(".") and has_wildcard(part) and may_be(part, "..") for part in path.split("/")[:-1])


def overlap(pattern: str, part: str) -> bool:
    """Says whether two names may meet, in any case. A wildcard must follow some text, so `*.json` meets no name."""
    pattern, part = pattern.casefold(), part.casefold()
    if may_be(pattern, part):
        return True
    if is_literal(part):
        return False
    (start, *_, end), (first, *others) = re.split("[\0-\16]", part), re.split("[\0-\16]", pattern)
    if not others:
        return bool(start) and may_be(part, pattern)
    end, last = end.rpartition("]")[2], others[-1]
    start_alike = start.startswith(first) or first.startswith(start)
    return len(start) > 2 and bool(first) and start_alike and (end.endswith(last) or last.endswith(end))


def ends(pattern: Sequence[str], parts: Sequence[str], fits: Callable[[str, str], bool]) -> Iterator[set[int]]:
    """Yields, after each part of a path, the lengths of those beginnings of the pattern that match so far."""
    reached = {0}
    for part in parts:
        reached |= {end + 1 for end in reached if end < len(pattern) and pattern[end] == BELOW}
        going_on = {end for end in reached if end and pattern[end - 1] == BELOW}
        reached = going_on | {end + 1 for end in reached if end < len(pattern) and fits(pattern[end], part)}
        yield set(reached)


def split(path: str) -> list[str]:
    return [part for part in path.replace(os.sep, "/").split("/") if part]
