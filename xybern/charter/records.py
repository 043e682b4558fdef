"""`returned.TOOL` names what a tool has returned, and `where` looks for one record among such values."""

from typing import Any, Protocol

from msgspec.structs import replace

from xybern.charter.clauses import Answer, Clause, Fact, operands
from xybern.charter.identity import digest
from xybern.charter.logic import Truth, some
from xybern.charter.paths import Path, field_of
from xybern.charter.readings import UNKNOWN, elements
from xybern.model.names import action_key, match_key
from xybern.model.request import NO_CONTEXT, Context, Request
from xybern.util.globs import matcher

RETURNED = "returned"


class _OfRecord(Protocol):
    def bound(self, request: Request) -> "_OfRecord": ...

    def holds(self, request: Request, context: Context) -> Answer: ...


def is_returned(path: Path) -> bool:
    return path.name.startswith(f"{RETURNED}.")


def tools_read(clause: Clause) -> list[str]:
    """Give the names and globs of the tools whose results it reads."""
    either = clause.tests["either"].value if "either" in clause.tests else None
    tests = [*clause.tests.items(), *(either.items() if isinstance(either, dict) else ())]
    names = [name for test, node in tests if test in ("from", "from_text") for name in operands(node)]
    names += [path.name.split(".")[1] for path in (clause.path, *clause.refs) if is_returned(path)]
    return list(map(action_key, names))


def returned_path(typed: str, only_presence: bool = False) -> Path | None:
    """It finds one list, of the records or of one field of theirs. Whatever may be missing is found as unknown."""
    name = typed.removesuffix("?")
    _, *steps = name.split(".")
    if not steps or not all(steps) or any(set(step) & set("?*[]") for step in steps[1:]):
        return None
    is_tool = matcher(match_key(steps.pop(0)))

    def find(request: Request) -> list[Any]:
        if request.conversation is None:
            return [UNKNOWN]
        returned = request.conversation.returned(is_tool)
        found = elements(returned.results)
        for step in steps:
            found = elements(value for record in found if (value := field_of(record, step)) is not None)
        if not (found if steps else returned.results):
            return [None if returned.is_whole else UNKNOWN]
        return [found] if returned.is_whole or only_presence else [found, UNKNOWN]

    return Path(name, name != typed, (), find)


class WhereClause(Clause, frozen=True, gc=False, kw_only=True):
    """Its condition reads each record as if that were a call's arguments."""

    condition: _OfRecord
    is_local: bool = False  # Some test in it needs the acting process.

    def bound(self, request: Request) -> Clause:
        return replace(self, condition=self.condition.bound(request))

    def holds(self, request: Request, context: Context) -> Answer:
        condition = self.condition.bound(request)
        records = [record for record in self.path.elements(request) if record is not None]
        truth = some(_truth(condition.holds(replace(request, arguments=each), context)) for each in records)
        if truth is None:
            return self.path.name
        return truth or (self.strict and self.path.optional and not records)


class _ClauseFact(Fact, frozen=True):
    """This fact is one answer for a whole clause."""

    def work_out(self, values: list[Any], request: Request) -> list[Truth]:
        return [self.check(request)]


class _LocalClause(Clause, frozen=True, gc=False):
    def holds(self, request: Request, context: Context) -> Answer:
        assert self.fact is not None
        (truth,) = self.fact.answers([None], request, context)
        return self.path.name if truth is None else truth


def as_fact(clause: Clause) -> Clause:
    """Results stay in the acting process, so it answers for the whole clause, and a server is told only the answer."""
    written = {test: operands(node) for test, node in clause.tests.items()}
    key = f"{clause.path.name}:{digest(clause.path.optional, clause.strict, written, clause.line)}"
    fact = _ClauseFact(key, lambda request: _truth(clause.holds(request, NO_CONTEXT)))
    return _LocalClause(clause.line, clause.path, clause.tests, clause.strict, fact=fact, refs=clause.refs)


def _truth(answer: Answer) -> Truth:
    return answer if type(answer) is bool else None
