"""This is `named`, which compares a path with patterns much like those of a `.gitignore` file."""

import os
import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from xybern.charter.checks import Check, Operand, local
from xybern.charter.logic import Truth
from xybern.charter.readings import as_text
from xybern.charter.shell import paths
from xybern.charter.shell.words import ANY, BELOW, ONE, STAR, WILDCARDS, is_literal, may_be
from xybern.model.folders import Virtual
from xybern.model.request import Request
from xybern.util import background


class _NamedPattern(Struct, frozen=True):
    excepts: bool
    root: str  # This is the folder that it starts from, or nothing if it may start anywhere.
    parts: list[str]
    clue: str  # Any plain path that fits holds this text.


def named(operand: Operand) -> Check:
    last_first = operand.texts()[::-1]
    for typed in last_first:
        if typed == "!" or not set("$\0{[").isdisjoint(typed):
            operand.reject(typed, "write a name or a path, in which `*`, `?` and `**` are the only wildcards")

    def fits(place: str) -> Truth:
        """The last pattern that fits decides."""
        in_doubt, folded = False, place.casefold() if is_literal(place) else None
        for pattern in map(_pattern, last_first):
            truth = _fits(pattern, place, operand.strict) if folded is None or pattern.clue in folded else False
            if truth is None and not operand.strict and not pattern.excepts:
                return True
            if truth:
                return not pattern.excepts and not (in_doubt and operand.strict)
            in_doubt |= truth is None and pattern.excepts
        return False

    def check(value: Any, request: Request) -> Truth:
        path = as_text(value)
        if not path or len(path) > local.LONGEST_PATH or ANY in path:
            return None
        path = os.path.expandvars(path.removeprefix("file://"))
        is_virtual = isinstance(request.resource.get("folder"), Virtual)
        starts = [] if is_virtual else [start for _, start in local.starts(path, request)]
        is_adrift = is_virtual or not (starts or os.path.isabs(path))  # It is not known where the path starts.
        if is_adrift and (operand.strict or any(_may_end(_pattern(typed), path) for typed in last_first)):
            return None
        try:
            with background.blocking():
                places = {place for start in starts or [""] for place in local.places(path, start)}
                if not operand.strict:  # A link's own name counts too, and so does a search tool's wildcard.
                    spelled = (os.path.join(start, os.path.expanduser(path.strip())) for start in starts or [""])
                    places |= {os.path.abspath(each.translate(WILDCARDS)) for each in spelled}
                return operand.across(map(fits, places))
        except (OSError, ValueError, RecursionError):
            return None

    return check


@lru_cache(maxsize=16384)  # A hook loads the Charter for every call, so a pattern is read only when it is needed.
def _pattern(typed: str) -> _NamedPattern:
    text = typed.removeprefix("!")
    parts = [BELOW if part == "**" else part.replace("*", STAR).replace("?", ONE) for part in text.split("/")]
    while parts[1:] and parts[-1] in ("", BELOW):  # A folder includes what is in it anyway.
        parts.pop()
    if parts[0] in ("", ".", "..", "~"):
        plain = next((at for at, part in enumerate(parts) if not is_literal(part)), len(parts))
        root, parts = "/".join(parts[:plain]) or "/", parts[plain:]
    else:
        root, parts = "", [BELOW, *parts]
    parts = [part for at, part in enumerate(parts) if part and (part != BELOW or parts[at - 1 : at] != [BELOW])]
    clue = max(re.split("[\0-\16/]", "/".join(parts)), key=len).casefold()
    return _NamedPattern(typed.startswith("!"), root, parts, clue)


def _may_end(pattern: _NamedPattern, path: str) -> bool:
    """Says whether a path holds the last name of a pattern that starts from a folder."""
    last = "".join(paths.split("/".join([pattern.root, *pattern.parts]))[-1:])
    return bool(pattern.root) and not pattern.excepts and any(paths.overlap(last, part) for part in paths.split(path))


def _fits(pattern: _NamedPattern, place: str, strict: bool) -> Truth:
    if pattern.root:
        root = os.path.expanduser(pattern.root)
        starts = {os.path.abspath(root), local.resolved(root)}
    else:  # A pattern that widens access is not met by the name of a folder above the working one.
        above = os.path.join(os.getcwd(), "")
        starts = {above if strict != pattern.excepts and place.startswith(above) else ""}
    wholes, parts = [[*paths.split(start), *pattern.parts] for start in starts], paths.split(place)
    if any(not whole or len(whole) in reached for whole in wholes for reached in paths.ends(whole, parts, may_be)):
        return True
    parts = [part for part in parts if part != BELOW]
    may_fit = any(len(whole) in reached for whole in wholes for reached in paths.ends(whole, parts, paths.overlap))
    return None if may_fit else False
