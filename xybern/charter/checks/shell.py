"""These are the tests of a shell line: `command`, `runs_output_of`, `reads`, `writes` and `deletes`."""

import os
import shlex
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from msgspec.structs import replace

from xybern.charter.checks import BUILDERS, Check, Operand, builder, local, on_text
from xybern.charter.logic import Truth, every, some
from xybern.charter.readings import as_text
from xybern.charter.shell import paths, patterns
from xybern.charter.shell.model import Command, FileUse, Line
from xybern.charter.shell.patterns import Pattern
from xybern.charter.shell.reading import read
from xybern.charter.shell.words import ANY, BELOW, NAME, is_literal
from xybern.model.request import Request
from xybern.util import background

_USES: dict[str, tuple[str, ...]] = {
    "reads": ("read", "given"),
    "writes": ("write", "delete", "make"),
    "deletes": ("delete",),
}
_OF_A_PATH = ("under", "named")
_MAX_FILES = 2000  # Each costs system calls.

Candidates = Callable[[Command], Iterator[Pattern]]


def command(operand: Operand) -> Check:
    candidates = _candidates(operand)
    may_redirect = "writes" in operand.beside

    def is_suspected(text: str) -> Truth:
        line = read(text)
        return some(_is_suspected(found, candidates, line) for found in line.commands)

    def is_permitted(text: str) -> Truth:
        line = read(text)
        truth = every(_is_permitted(found, candidates, line) for found in _needing_permission(line))
        return None if truth and (line.is_doubtful or (line.redirects and not may_redirect)) else truth

    return on_text(is_permitted if operand.strict else is_suspected)


def runs_output_of(operand: Operand) -> Check:
    candidates = _candidates(operand)

    def check(text: str) -> Truth:
        line = read(text)
        sources = {source for found in line.commands for source in found.code_from if is_literal(source.program)}
        truths = [_is_suspected(source, candidates, line) for source in sources]
        return operand.across([*truths, None] if line.is_unreadable else truths)

    return on_text(check)


def as_arguments(operand: Operand) -> Check:
    """A list of texts may be the words of one command, as well as several lines."""
    check = builder(BUILDERS[operand.test])(operand)

    def suspect(value: Any) -> Truth:
        return type(value) is list and all(type(word) is str for word in value) and check(shlex.join(value))

    return suspect


def _candidates(operand: Operand) -> Candidates:
    """A pattern is parsed only when its program turns up, since a hook loads the Charter for every call."""
    by_program: dict[str, list[str]] = {}
    for typed in operand.texts():
        if not patterns.is_valid(typed):
            operand.reject(typed, "write the plain words of one command, as `git push`")
            continue
        for spelling in patterns.spelled_out(typed):
            by_program.setdefault(patterns.program_of(spelling), []).append(spelling)
    return lambda found: map(patterns.parse, by_program.get(found.program, []) + by_program.get("", []))


def _is_suspected(found: Command, candidates: Candidates, line: Line) -> Truth:
    if found.program == ANY:
        return None
    return some(patterns.is_suspected(found, pattern, line) for pattern in candidates(found))


def _is_permitted(found: Command, candidates: Candidates, line: Line) -> Truth:
    if found.program == ANY:
        return None
    truth = some(patterns.is_permitted(found, pattern, line) for pattern in candidates(found))
    if truth and not found.is_doubtful:
        return True
    before = 0  # The Charter may spell out both a wrapper and the command, which comes after this many words.
    while wrapper := found.wrapper:
        before, found = before + len(wrapper.words) - len(wrapper.rest), wrapper
        spelling_out = (pattern for pattern in candidates(wrapper) if len(pattern.command.words) > before)
        if not wrapper.is_doubtful and any(patterns.is_permitted(wrapper, each, line) for each in spelling_out):
            return True
    return None if truth else truth


def _needing_permission(line: Line) -> list[Command]:
    """An inert command needs none, unless it has variables that are not judged with another."""
    certain = [found for found in line.commands if not found.is_guess]
    judged = {variable for found in certain if not found.is_inert for variable in found.variables.items()}
    passes = {found for found in certain if found.is_inert and judged.issuperset(found.variables.items())}
    return [found for found in certain if found not in passes or (found.is_doubtful and not found.rest)] or certain


def files(operand: Operand) -> Check:
    tests = operand.reader.fields(operand.node, operand.what, (*_OF_A_PATH, "by"))
    users = _candidates(replace(operand, test="by", node=tests["by"])) if "by" in tests else None
    if len(tests.keys() - {"by"}) != 1 and isinstance(operand.node.value, dict):
        operand.reader.fault(operand.node, f"{operand.what} takes one test, `under` or `named`")
    test = next((test for test in tests if test in _OF_A_PATH), None)
    if test is None:
        return lambda value, request: None
    inner = replace(operand, test=test, node=tests[test])
    of_path, wanted = builder(BUILDERS[test])(inner), _USES[operand.test]
    # Suspicion of every file whose name is computed would stop most loops, so reading is judged by what is spelled.
    only_spelled = operand.test == "reads" and not operand.strict
    wanted += ("search",) * only_spelled
    folders = inner.texts() if test == "under" and not operand.strict and not only_spelled else []

    def truths(line: Line, request: Request) -> Iterator[Truth]:
        starts = [start for _, start in local.starts("", request)] or [""]
        if line.is_unreadable or (not only_spelled and any(found.program == ANY for found in line.commands)):
            yield None
        for use in dict.fromkeys(use for use in line.files if use.use in wanted):
            if users and (use.by is None or _is_suspected(use.by, users, line) is False):
                continue
            if all(paths.is_ruled_out(use, start) for start in starts):
                continue
            path = paths.plain(use.path).replace(ANY, NAME if only_spelled else ANY)
            if only_spelled and len(path) > local.LONGEST_PATH:
                continue
            if use.use != "search":
                yield None if paths.may_climb(path) and not only_spelled else of_path(path, request)
            for start in starts:
                whole = os.path.join(os.path.abspath(start), os.path.expanduser(path))
                for place in chain([whole], paths.matches(whole) if paths.has_wildcard(path) else ()):
                    if place is not whole:
                        yield of_path(place, request)
                    if any(_sweeps_up(use, place, folder) for folder in folders):
                        yield None
                    elif BELOW not in place and _sweeps_up(use, place, os.curdir):
                        yield of_path(os.getcwd(), request)

    def check(value: Any, request: Request) -> Truth:
        if (text := as_text(value)) is None:
            return None
        with background.blocking():
            found = list(islice(truths(read(text), request), _MAX_FILES))
        if len(found) == _MAX_FILES:
            found.append(None)
        return operand.across(found) if found else operand.strict

    return check


def _sweeps_up(use: FileUse, path: str, folder: str) -> bool:
    """Says whether it deletes or goes through a tree that the folder is in."""
    if ANY in path or (use.use != "delete" and BELOW not in path):
        return False
    top = os.path.join(os.path.realpath(path.partition(BELOW)[0]), "")
    return os.path.realpath(os.path.expanduser(folder)).startswith(top)
