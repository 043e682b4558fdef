"""A clause is one path with its tests. It says how lists, absent values and unknown values are read."""

import time
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from xybern.charter.checks import SLOW, WHOLE, Binder, Check, is_local
from xybern.charter.document import Node
from xybern.charter.identity import digest
from xybern.charter.logic import Truth, every, some
from xybern.charter.paths import Path, is_empty
from xybern.charter.readings import unpacked
from xybern.model.request import Context, Request

Answer = bool | str  # Text means unknown, and names the path that could not be read.

_MAX_LOCAL_VALUES = 2000  # Each costs system calls or a pass over the prompt.
_CPU_SECONDS = 2.0  # Slow tests get this long for a whole list. Elements not reached are unknown.


class Fact(Struct, frozen=True):
    """A fact is an answer for each of a path's elements, which only the acting process can work out."""

    key: str
    check: Check

    def work_out(self, values: list[Any], request: Request) -> list[Truth]:
        if len(values) == 1:
            return [self.check(values[0], request)]
        if len(values) > _MAX_LOCAL_VALUES:
            return []
        deadline = time.thread_time() + _CPU_SECONDS
        return [self.check(value, request) if time.thread_time() < deadline else None for value in values]

    def answers(self, values: list[Any], request: Request, context: Context) -> list[Truth]:
        if context.facts is None:
            return self.work_out(values, request) or [None] * len(values)
        given = context.facts.get(self.key)
        if type(given) is not list or len(given) != len(values):
            return [None] * len(values)
        return [truth if type(truth) is bool else None for truth in given]


class Clause(Struct, frozen=True, gc=False):
    line: int
    path: Path
    tests: dict[str, Node]  # These are as they were written.
    strict: bool
    each: Check | None = None  # This tests every element.
    whole: Check | None = None  # This tests every value found, list or not.
    fact: Fact | None = None
    second_look: Check | None = None
    marks: frozenset[str] = frozenset()  # It reads these marks of history.
    refs: tuple[Path, ...] = ()  # Its operands stand for these paths' values.

    def bound(self, request: Request) -> "Clause":
        """Give the clause with this request's values in place of each `ref`."""
        return self

    def holds(self, request: Request, context: Context) -> Answer:
        truth: Truth = True
        if self.each or self.fact:
            values = self.path.elements(request)
            if len(values) == 1 and self.each and not self.fact:
                truth = self.each(values[0])
            else:
                truth = self._across(values and self._of_elements(values, request, context))
        if self.whole:
            truth = every([truth, self._across([*map(self.whole, self._found(request))])])
        if self.second_look and not truth:
            found = [request.arguments] if self.path.name == "args" else self.path.find(request)
            truth = some([truth, *map(self.second_look, found)])
        return self.path.name if truth is None else truth

    @property
    def asks(self) -> bool:
        """Say whether it reads the context, as well as the request."""
        return bool(self.marks or self.fact)

    @property
    def is_slow(self) -> bool:
        return not SLOW.isdisjoint(self.tests)

    def _found(self, request: Request) -> list[Any]:
        found = self.path.find(request) or [None]
        return [value for value in found if not is_empty(unpacked(value))] if self.path.optional else found

    def _of_elements(self, values: list[Any], request: Request, context: Context) -> list[Truth]:
        if self.each is None:
            return self.fact.answers(values, request, context) if self.fact else []
        if len(values) == 1 or not self.is_slow:
            truths = list(map(self.each, values))
        else:
            deadline = time.thread_time() + _CPU_SECONDS
            truths = [self.each(value) if time.thread_time() < deadline else None for value in values]
        if self.fact:
            return list(map(every, zip(truths, self.fact.answers(values, request, context), strict=True)))
        return truths

    def _across(self, truths: list[Truth]) -> Truth:
        if not truths:
            return self.strict and self.path.optional
        return truths[0] if len(truths) == 1 else every(truths) if self.strict else some(truths)


class HistoryClause(Clause, frozen=True, gc=False):
    def holds(self, request: Request, context: Context) -> Answer:
        history = context.history
        if history is None:
            return self.path.name
        return not self.marks.isdisjoint(history.chain if self.path.name.startswith("chain") else history.session)


class ReferringClause(Clause, frozen=True, gc=False):
    """Some of its operands are other values of the request, or depend on its time."""

    binders: dict[str, Binder] = {}  # There is one for each such test.

    def bound(self, request: Request) -> Clause:
        each, whole = [self.each], [self.whole]
        for test, bind in self.binders.items():
            (whole if test in WHOLE else each).append(bind(request))
        checks = _all_of([*filter(None, each)]), _all_of([*filter(None, whole)])
        return Clause(self.line, self.path, self.tests, self.strict, *checks, self.fact)

    def holds(self, request: Request, context: Context) -> Answer:
        answer = self.bound(request).holds(request, context)
        if type(answer) is bool:
            return answer
        return next((path.name for path in self.refs if None in path.elements(request)), answer)


def operands(node: Node) -> list[str]:
    if isinstance(node.value, list):
        return [text for item in node.value for text in operands(item)]
    if isinstance(node.value, dict):  # These are inner tests, as in `either`, or a `ref`.
        return [" or ".join(f"{test} {', '.join(operands(inner))}" for test, inner in node.value.items())]
    return [str(node.value)]


def referring(clause: Clause, binders: dict[str, Binder], refs: list[Path]) -> Clause:
    if not binders:
        return replace(clause, refs=tuple(refs)) if refs else clause
    plain = clause.line, clause.path, clause.tests, clause.strict, clause.each, clause.whole, clause.fact
    return ReferringClause(*plain, refs=tuple(refs), binders=binders)


def compile_clause(
    line: int, path: Path, tests: dict[str, Node], checks: dict[str, Check], second_look: Check | None, strict: bool
) -> Clause:
    local = sorted(test for test in checks if is_local(test, tests[test]))
    each = _all_of([check for test, check in checks.items() if test not in WHOLE and test not in local])
    whole = _all_of([check for test, check in checks.items() if test in WHOLE])
    fact = _fact(path, tests, checks, local, strict) if local else None
    return Clause(line, path, tests, strict, each, whole, fact, second_look)


def _all_of(checks: list[Check]) -> Check | None:
    if len(checks) < 2:
        return checks[0] if checks else None
    return lambda *given: every(check(*given) for check in checks)


def _fact(path: Path, tests: dict[str, Node], checks: dict[str, Check], local: list[str], strict: bool) -> Fact:
    check = _all_of([checks[test] for test in local])
    assert check is not None
    written = {test: operands(tests[test]) for test in (*local, "zone") if test in tests}
    inner = [name for test in local if isinstance(node := tests[test].value, dict) for name in node]
    if not {"named", "reads", "writes", "deletes"}.isdisjoint([*local, *inner]):
        written["strict"] = [str(strict)]  # These tests answer otherwise in each reading.
    return Fact(f"{path.name}:{digest(path.optional, written)}", check)
