"""One path with its tests: how lists, absence and doubt are read."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from xybern.charter.checks import LOCAL, WHOLE, Check
from xybern.charter.document import Node
from xybern.charter.identity import digest
from xybern.charter.logic import Truth, every, some
from xybern.charter.paths import Path, is_empty
from xybern.charter.readings import unpacked
from xybern.model.action import Action
from xybern.model.values import UNREADABLE

Answer = bool | str  # text means unknown, and is the path that could not be read
Holds = Callable[[Action], Answer]

_MOST_LOCAL_VALUES = 2000  # each costs system calls or a pass over the prompt


class Fact(Struct, frozen=True):
    """What only the acting process can work out: an answer for each of a path's elements."""

    key: str
    work_out: Callable[[Action], list[Truth]]

    def answers(self, action: Action, count: int) -> list[Truth]:
        given = self.work_out(action) if action.facts is None else action.facts.get(self.key)
        if type(given) is not list or len(given) != count:
            return [None] * count
        return [truth if type(truth) is bool else None for truth in given]


class Clause(Struct, frozen=True):
    holds: Holds
    line: int
    path: Path
    tests: dict[str, Node]
    strict: bool
    fact: Fact | None = None
    marks: frozenset[str] = frozenset()  # of history, that it reads


def operands(node: Node) -> list[str]:
    return [str(item.value) for item in (node.value if isinstance(node.value, list) else [node])]


def compile_clause(
    line: int, path: Path, tests: dict[str, Node], checks: dict[str, Check], second_look: Check | None, strict: bool
) -> Clause:
    each = _all_of([check for test, check in checks.items() if test not in WHOLE and test not in LOCAL])
    whole = _all_of([check for test, check in checks.items() if test in WHOLE])
    fact = None if LOCAL.isdisjoint(checks) else _fact(path, tests, checks)
    holds: Holds = _Judge(path, strict, each, whole, fact, second_look).holds
    if each and not whole and not fact and len(path.steps) == 1:
        holds = _argument(path, each, holds)
    return Clause(holds, line, path, tests, strict, fact)


def history_clause(line: int, name: str, tests: dict[str, Node], marks: frozenset[str], strict: bool) -> Clause:
    scope = name.partition(".")[0]

    def holds(action: Action) -> Answer:
        return name if action.history is None else not marks.isdisjoint(getattr(action.history, scope))

    return Clause(holds, line, Path(name, False, (), lambda action: []), tests, strict, marks=marks)


def _argument(path: Path, check: Check, otherwise: Holds) -> Holds:
    """Most clauses test one argument that is a single value, and then there is nothing to walk."""
    name, key = path.name, path.steps[0]

    def holds(action: Action) -> Answer:
        arguments = action.arguments
        value = arguments.get(key)
        kind = type(value)
        if (
            (kind is str and value and "[" not in value) or kind is int or kind is float
        ) and UNREADABLE not in arguments:
            truth = check(value)
            return name if truth is None else truth
        return otherwise(action)

    return holds


class _Judge(Struct, frozen=True):
    path: Path
    strict: bool
    each: Check | None  # of every element
    whole: Check | None  # of every value found, list or not
    fact: Fact | None
    second_look: Check | None

    def holds(self, action: Action) -> Answer:
        truth = self._truth(action)
        if self.second_look and not truth:
            found = [action.arguments] if self.path.name == "args" else self.path.find(action)
            truth = some([truth, *map(self.second_look, found)])
        return self.path.name if truth is None else truth

    def _truth(self, action: Action) -> Truth:
        truths = []
        if self.whole:
            found = self.path.find(action) or [None]
            if self.path.optional:
                found = [value for value in found if not is_empty(unpacked(value))]
            truths.append(self._across(list(map(self.whole, found))))
        if self.each or self.fact:
            truths.append(self._across(self._of_elements(action)))
        return every(truths)

    def _of_elements(self, action: Action) -> list[Truth]:
        values = self.path.elements(action)
        truths: list[Truth] = list(map(self.each, values)) if self.each else [True] * len(values)
        if self.fact:
            return list(map(every, zip(truths, self.fact.answers(action, len(values)), strict=True)))
        return truths

    def _across(self, truths: list[Truth]) -> Truth:
        if not truths:
            return self.strict and self.path.optional
        return every(truths) if self.strict else some(truths)


def _all_of(checks: list[Check]) -> Check | None:
    if len(checks) < 2:
        return checks[0] if checks else None
    return lambda *given: every(check(*given) for check in checks)


def _fact(path: Path, tests: dict[str, Node], checks: dict[str, Check]) -> Fact:
    local = sorted(LOCAL & checks.keys())

    def work_out(action: Action) -> list[Truth]:
        values: list[Any] = path.elements(action)
        if len(values) > _MOST_LOCAL_VALUES:
            return []
        return [every(checks[test](value, action) for test in local) for value in values]

    return Fact(f"{path.name}:{digest(path.optional, {test: operands(tests[test]) for test in local})}", work_out)
