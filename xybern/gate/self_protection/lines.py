"""This module says whether a shell line, a script or a patch changes the rules or uses a protected file."""

import os
import re
import shlex

from xybern.charter.shell import files, paths, patterns, programs
from xybern.charter.shell.model import Command, FileUse, Line
from xybern.charter.shell.reading import Environment, read
from xybern.charter.shell.words import ANY, BELOW, NAME, START, is_literal, joined, may_be
from xybern.gate.self_protection.arguments import Form
from xybern.gate.self_protection.places import Level, Places
from xybern.util.homes import expand_home

_CHANGING = (
    *("approvals approve", "approvals reject", "approvals withdraw", "keys create", "keys revoke", "people !list"),
    *(
        "charter apply",
        "charter promote",
        "charter shadow --end",
        "charter rollback",
        "charter init",
        "hook !charter",
        "edge allow",
        "edge forbid",
    ),
    *("ledger erase", "ledger retain", "ledger rotate", "backup", "enforce", "kill", "revoke", "restore"),
    *("login", "logout", "serve", "run"),
)
_SPELLING = 3  # A wildcard singles a file out if it has this many letters before its extension.


def effects(kind: Form, text: str, environment: Environment, names: tuple[str, ...]) -> Line:
    if kind == "patch":
        return Line(files=[FileUse("write", joined(START, path)) for path in files.patched(text)])
    if kind == "unsure" and not programs.is_known(text.split(maxsplit=1)[0]):
        return Line()
    if kind == "code":
        lowered = text.lower()
        if not any(name in lowered for name in names):
            return Line()
        if not programs.is_known(text.split(maxsplit=1)[0]):
            text = f"python -c {shlex.quote(text)}"
    line = read(text, environment if "XYBERN_" in text else ())
    if kind == "unsure" and line.is_unreadable:
        return Line()
    is_hidden = any(command.program == ANY for command in line.commands) or (os.sep in text and os.sep != "/")
    return _with_mentions(line, text, names) if is_hidden else line


def _with_mentions(line: Line, text: str, names: tuple[str, ...]) -> Line:
    """Where a part of the line cannot be followed, any mention may be a use."""
    words = re.findall(r"[^\s;|&<>(),`=]+", re.sub("[\"']", "", text).replace(os.sep, "/"))
    mentions = Line(list(line.commands), list(line.files))
    for at, word in enumerate(words):
        lowered = word.lower()
        if "xybern" in lowered:
            mentions.commands.append(programs.split([word, *words[at + 1 : at + 5]]))
        if ("/" in word or "." in word) and any(name in lowered for name in names):
            mentions.files.append(FileUse("given", joined(START, os.path.expandvars(word))))
    return mentions


def changes_the_rules(command: Command) -> bool:
    if command.program != "xybern":
        return False
    *path, last = command.words[1:] or [""]
    if last in ("-h", "--help") and all(word.isalpha() and word != "run" for word in path):
        return False
    suspected = (patterns.is_suspected(command, patterns.parse(f"xybern {each}"), Line()) for each in _CHANGING)
    return any(truth is not False for truth in suspected)


def uses_a_place(line: Line, folder: str, places: Places) -> bool:
    resolved: dict[str, str] = {}
    for use in dict.fromkeys(line.files):
        if use.use == "search" or paths.is_ruled_out(use, folder):
            continue
        path = expand_home(paths.plain(use.path))
        # A shell that lasts from call to call may have been taken home, and a computed folder may be any.
        starts = (folder, os.path.expanduser("~")) if "xybern" in path.lower() else (folder,)
        if ANY in path:
            path = "./" + path.rpartition(ANY)[2].partition("/")[2] if len(starts) > 1 else ""
        for whole in {os.path.join(start, path) for start in starts if path}:
            if places.forbid(use.use, whole, resolved) if is_literal(whole) else _reaches(use.use, whole, places):
                return True
    return False


def _reaches(use: str, path: str, places: Places) -> bool:
    """A wildcard that only sweeps a place up with everything else counts if the command destroys what it is given."""
    pattern = paths.split(os.path.realpath(path))  # Links are followed as far as the first wildcard.
    if use == "delete" and pattern[-2:] == [BELOW, NAME]:
        pattern = pattern[:-1]
    for place, guard in places.guards.items():
        if not guard.forbids(use):
            continue
        reached = [set[int](), *paths.ends(pattern, paths.split(place), _may_name)]
        is_there = guard is not Level.FOLDER and os.path.lexists(place)
        if use == "delete" and is_there and any(len(pattern) in ends for ends in reached):
            return True
        for end in reached[-1]:
            inside = pattern[end - (pattern[end - 1] == BELOW) :]
            if inside and guard is not Level.WHOLE:
                continue
            if _spells(pattern[end - 1]):
                return True
            is_meant = use == "write" or use == "delete" or any(map(_spells, inside))
            if (
                is_meant
                and is_there
                and inside[-1:] != [NAME]
                and any(paths.matches("/".join([place, *inside]), deep=True))
            ):
                return True
    return False


def _may_name(part: str, name: str) -> bool:
    """A wildcard matches no leading dot, and a name that is not known is not taken for one of ours."""
    if is_literal(part):
        return part.lower() == name.lower()
    return part != NAME and (part.startswith(".") or not name.startswith(".")) and may_be(part.lower(), name.lower())


def _spells(part: str) -> bool:
    stem = part.lstrip(".").rpartition(".")[0] or part
    return sum(map(str.isalnum, stem)) >= _SPELLING
