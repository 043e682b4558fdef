"""This module compiles a Charter's conditions."""

from collections.abc import Callable, Iterator
from datetime import UTC
from functools import partial

from msgspec import Struct

from xybern.charter.checks import (
    BUILDERS,
    READ_CONVERSATION,
    SECOND_LOOKS,
    TESTS,
    Operand,
    builder,
    is_local,
    needs_request,
)
from xybern.charter.checks.refs import binder
from xybern.charter.checks.times import read_zone
from xybern.charter.clauses import Answer, Clause, HistoryClause, compile_clause, referring
from xybern.charter.document import Node
from xybern.charter.judged import judged_clauses
from xybern.charter.paths import HISTORY_PATHS, Path, read_path
from xybern.charter.reader import Reader, suggest
from xybern.charter.readings import fold
from xybern.charter.records import RETURNED, WhereClause, as_fact, is_returned, returned_path
from xybern.model.names import action_key, agent_key, match_key
from xybern.model.request import Context, Request

RISKS = ("low", "medium", "high")
_FOLDINGS: dict[str, Callable[[str], str]] = {"on_behalf_of": agent_key, "server": match_key}


class Group(Struct, frozen=True, gc=False):
    """A group holds if all of its conditions do, or if any does."""

    needs_all: bool
    parts: "tuple[Condition, ...]"

    def bound(self, request: Request) -> "Group":
        return Group(self.needs_all, tuple(part.bound(request) for part in self.parts))

    def holds(self, request: Request, context: Context) -> Answer:
        result: Answer = self.needs_all
        for part in self.parts:
            answer = part.holds(request, context)
            if answer is not self.needs_all:
                if type(answer) is bool:
                    return answer
                result = answer
        return result


Condition = Clause | Group


def clauses(*conditions: Condition | None) -> Iterator[Clause]:
    for condition in conditions:
        if isinstance(condition, Group):
            yield from clauses(*condition.parts)
        elif condition is not None:
            yield condition


class Compiler:
    def __init__(self, reader: Reader, risk_of: Callable[[str], str | None]) -> None:
        self._reader = reader
        self._risk_of = risk_of
        self._paths: dict[str, Path | None] = {}
        self.marks: set[str] = set()  # Its conditions read these marks of history.
        self.asks = False  # This is true if a condition needs history or facts.
        self.judges = False  # This is true if a condition asks a model.
        self.reads_conversation = False
        self._in_record = False  # This is true while the condition of a `where` is compiled.

    @property
    def paths(self) -> list[Path]:
        return [*filter(None, self._paths.values())]

    def condition(self, node: Node, what: str, *, strict: bool) -> Condition:
        if not node.value:
            self._reader.fault(node, f"{what} is an empty condition; give it a test, or remove it")
            return _group([], needs_all=True)
        parts: list[Condition] = []
        for key, child in self._reader.mapping(node, what).items():
            if key in ("any", "all"):
                parts.append(self._list(key, child, strict))
            elif clause := self._clause(f"args.{key}" if self._in_record else key, child, strict):
                parts.append(clause if self._in_record else self._in_process(clause))
        return _group(parts, needs_all=True)

    def _list(self, key: str, node: Node, strict: bool) -> Condition:
        if node.value == []:
            self._reader.fault(node, f"`{key}` is an empty condition; list at least one, or remove it")
        items = self._reader.sequence(node, f"`{key}`")
        parts = [self.condition(item, f"an entry of `{key}`", strict=strict) for item in items]
        return _group(parts, needs_all=key == "all")

    def _clause(self, typed: str, node: Node, strict: bool) -> Condition | None:
        tests = self._tests(typed, node)
        if typed.removesuffix("?") in HISTORY_PATHS:
            return self._history(typed, node, tests, strict)
        path = self._path(typed, node, tests.keys() == {"exists"})
        self.reads_conversation |= any(map(_reads_conversation, tests, tests.values()))
        if path and "where" in tests:
            return self._where(typed, path, tests, strict)
        if path and "judge" in tests and (self._in_record or is_returned(path)):
            self._reader.fault(tests["judge"], "`judge` cannot be shown a tool's result, or stand inside `where`")
        elif path and "judge" in tests:
            return self._judged(typed, path, tests, strict)
        zone = read_zone(tests["zone"], self._reader) if "zone" in tests else UTC
        if tests.keys() == {"zone"}:
            self._reader.fault(node, "`zone` is no test by itself; add one, such as `during`")
        folding = _FOLDINGS.get(path.name, fold) if path else fold
        checks, binders, second_look = {}, {}, None
        refs: list[Path] = []
        follow = partial(self._follow, refs)
        for test, typed_operand in tests.items():
            if test in ("zone", "judge", "where"):  # The last two are here only beside a fault.
                continue
            operand = Operand(test, typed_operand, self._reader, strict, folding, follow, tests.keys(), zone)
            if needs_request(test, typed_operand) and (test != "either" or not is_local(test, typed_operand)):
                binders[test] = binder(operand)
                continue
            checks[test] = builder(BUILDERS[test])(operand)
            if test in SECOND_LOOKS and not strict and len(tests) == 1:
                second_look = builder(SECOND_LOOKS[test])(operand)
        if path is None or not (checks or binders):
            return None
        if path.name == "risk":
            for test in checks.keys() & {"is", "in"}:
                for level in self._reader.scalars(tests[test], "`risk`"):
                    self._reader.choice(level, "`risk`", RISKS)
        clause = compile_clause(node.line, path, tests, checks, second_look, strict)
        self.asks |= clause.fact is not None
        return referring(clause, binders, refs)

    def _where(self, typed: str, path: Path, tests: dict[str, Node], strict: bool) -> Condition:
        node, was_in_record, self._in_record = tests["where"], self._in_record, True
        condition = self.condition(node, "`where`", strict=strict)
        self._in_record = was_in_record
        inner = list(clauses(condition))
        if any(clause.refs and clause.fact for clause in inner if "either" in clause.tests):
            self._reader.fault(node, "inside `where`, `either` cannot take both a `ref` and this test; use `any`")
        refs = tuple(ref for clause in inner for ref in clause.refs)
        is_local = any(clause.fact or (isinstance(clause, WhereClause) and clause.is_local) for clause in inner)
        where = WhereClause(node.line, path, {"where": node}, strict, refs=refs, condition=condition, is_local=is_local)
        others = {test: operand for test, operand in tests.items() if test != "where"}
        rest = self._clause(typed, Node(node.line, others), strict) if others else None
        return where if rest is None else Group(True, (rest, where))

    def _in_process(self, condition: Condition) -> Condition:
        """A clause that reads results becomes a fact, which the acting process works out."""
        if isinstance(condition, Group):
            return Group(condition.needs_all, tuple(map(self._in_process, condition.parts)))
        reads_results = any(map(is_returned, (condition.path, *condition.refs)))
        if not reads_results and not (isinstance(condition, WhereClause) and condition.is_local):
            return condition
        self.asks = True
        self.reads_conversation |= reads_results
        return as_fact(condition)

    def _judged(self, typed: str, path: Path, tests: dict[str, Node], strict: bool) -> Condition:
        """A model judges the path's value whole, so its sentences are clauses beside the path's other tests."""
        self.asks = self.judges = True
        judged = _group([*judged_clauses(path, tests["judge"], self._reader, strict)], needs_all=False)
        others = {test: operand for test, operand in tests.items() if test != "judge"}
        rest = self._clause(typed, Node(tests["judge"].line, others), strict) if others else None
        return judged if rest is None else Group(True, (rest, judged))

    def _path(self, typed: str, node: Node, only_presence: bool = False) -> Path | None:
        if typed.partition(".")[0] == RETURNED:
            if (path := returned_path(typed, only_presence)) is None:
                self._reader.fault(node, f"`{typed}` is not a path; write `returned.TOOL`, or `returned.TOOL.field`")
            return path
        path = self._paths[typed] = self._paths.get(typed) or read_path(typed, node, self._reader, self._risk_of)
        return path

    def _follow(self, refs: list[Path], typed: str, node: Node) -> Path | None:
        if typed.removesuffix("?") in (*HISTORY_PATHS, "any", "all"):
            self._reader.fault(node, f"`ref` cannot stand for `{typed}`; name an argument or an attribute")
        elif path := self._path(typed, node):
            refs.append(path)
            return path
        return None

    def _tests(self, path: str, node: Node) -> dict[str, Node]:
        if node.value is None or node.value == {}:
            self._reader.fault(node, f"`{path}` has no test; give it a value, or `{{exists: false}}` for none")
            return {}
        if not isinstance(node.value, dict) or node.value.keys() == {"ref"}:
            return {"in" if isinstance(node.value, list) else "is": node}
        unknown = node.value.keys() - set(TESTS)
        for test in unknown:
            self._reader.fault(node.value[test], f"there is no test `{test}`; {suggest(test, TESTS)}")
        return {test: operand for test, operand in node.value.items() if test not in unknown} if unknown else node.value

    def _history(self, typed: str, node: Node, tests: dict[str, Node], strict: bool) -> Clause | None:
        if tests.keys() - {"has"} or typed.endswith("?"):
            self._reader.fault(
                node, f"`{typed}` is a list that is always there; write `{typed.rstrip('?')}: {{has: …}}`"
            )
        if "has" not in tests:
            return None
        kind = "did" if typed.endswith("did") else "label"
        marks = frozenset(f"{kind}:{action_key(name)}" for name in self._reader.texts(tests["has"], "`has`"))
        self.marks |= marks
        self.asks = True
        return HistoryClause(node.line, Path(typed, False, (), lambda action: []), tests, strict, marks=marks)


def _reads_conversation(test: str, operand: Node) -> bool:
    inner = operand.value if test == "either" and isinstance(operand.value, dict) else [test]
    return not READ_CONVERSATION.isdisjoint(inner)


def _group(parts: list[Condition], *, needs_all: bool) -> Condition:
    return parts[0] if len(parts) == 1 else Group(needs_all, tuple(parts))
