"""A loaded Charter, and the questions that it answers."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from msgspec.structs import replace

from xybern.charter import loader
from xybern.charter.clauses import Clause
from xybern.charter.conditions import clauses
from xybern.charter.entries import Finding
from xybern.charter.handoffs import Routes, stricter
from xybern.charter.plans import Plan, Planner
from xybern.exceptions import CharterError
from xybern.model.decision import Decision
from xybern.model.evaluation import BuiltIn, Charge, Evaluation
from xybern.model.request import History, Request
from xybern.values.form import OverLimit, snapshot
from xybern.values.results import Filter

_NOTHING_YET = History()
_MAX_PLANS = 50_000
_LONGEST_KEPT_NAMES = 400


class Charter:
    """The rules. It never changes, and is safe to share between threads."""

    def __init__(self, text: str, origin: str = "charter") -> None:
        self.text = text
        self.origin = origin
        with _collector_paused():
            self.contents = loader.load(text, origin)
            self.planner = Planner(self.contents)
            self.routes = Routes(self.contents)
        self.tests = self.contents.tests
        self._plans = _Plans(self.planner)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        origin = os.fspath(path)
        try:
            with open(origin, encoding="utf-8-sig") as file:
                text = file.read()
        except OSError as error:
            advice = "check the path, or write one with `xybern charter init`"
            raise CharterError(f"{origin}: cannot be read ({error.strerror}); {advice}") from error
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise CharterError(f"{origin}:{line}: this is not UTF-8 text; save the file as UTF-8") from error
        return cls(text, origin)

    @classmethod
    def parse(cls, text: str, origin: str = "charter") -> Self:
        return cls(text, origin)

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.text, self.origin)

    def decide(self, agent: str, action: str, arguments: object = None) -> Decision:
        """The verdict on a call as the first of a session, with no hand-off above it and no budget spent."""
        try:
            arguments = snapshot(arguments)[0]
        except OverLimit as error:
            return Decision("block", BuiltIn.LIMITS, str(error))
        return self._plans[agent, action].judge(Request(agent, action, arguments, history=_NOTHING_YET)).decision

    def match(self, action: Request) -> Evaluation:
        """The verdict on a call or hand-off, and what the workspace must still settle."""
        if action.target is not None:
            return self._beneath_hops(self.routes.between(action.agent, action.target).finding, action).match
        plan = self._plans[action.agent, action.name]
        finding = plan.judge(action)
        if not (action.hops or plan.budgets or plan.marks):
            return finding.match
        match = self._beneath_hops(finding, action).match
        if match.verdict in ("block", "terminate"):
            return match
        return replace(match, charges=self._charges(plan, action), marks=plan.marks)

    def charges_and_marks(self, action: Request) -> tuple[tuple[Charge, ...], tuple[str, ...]]:
        """An action's charges and marks, whatever the rules make of it. Only the amounts depend on its arguments."""
        if action.target is not None:
            return (), ()
        plan = self._plans[action.agent, action.name]
        return self._charges(plan, action), plan.marks

    def reads_history(self, action: Request) -> bool:
        """Whether `match` needs `action.history`. Without it, conditions on history are unknown."""
        return bool(self.contents.marks) and any(clause.marks for clause in self._asking(action))

    def facts(self, action: Request) -> dict[str, Any]:
        """What another process would need as `action.facts` to match this action. It holds no argument's value."""
        return {
            clause.fact.key: clause.fact.work_out(clause.path.elements(action), action)
            for clause in self._asking(action)
            if clause.fact
        }

    def result_filter(self, agent: str, action_name: str) -> Filter | None:
        """What `results` does to each text that this tool returns, if anything."""
        return self._plans[agent, action_name].result_filter

    def explain(self, action: Request) -> list[str]:
        """A line for each entry that bears on the action, saying why it does or does not match."""
        from xybern.charter.explain import explain

        return explain(self, action)

    def _beneath_hops(self, finding: Finding, action: Request) -> Finding:
        refusal = self.routes.refusal(action)
        return stricter(finding, refusal) if refusal else finding

    def _charges(self, plan: Plan, action: Request) -> tuple[Charge, ...]:
        charges = [grant.charge(action, hop) for grant, hop in self.routes.grants_above(action)]
        charges += [budget.charge(action) for budget in plan.budgets]
        return tuple({charge.counter: charge for charge in charges if charge}.values())

    def _asking(self, action: Request) -> tuple[Clause, ...]:
        if action.target is not None or not self.contents.asks:
            return ()
        asking = self._plans[action.agent, action.name].asking
        if action.hops:
            asking += tuple(clauses(*(grant.when for grant, _ in self.routes.grants_above(action))))
        return asking


class _Plans(dict[tuple[str, str], Plan]):
    """By agent and action, each made when it is first needed."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner

    def __missing__(self, names: tuple[str, str]) -> Plan:
        plan = self._planner.plan(*names)
        if len(self) >= _MAX_PLANS:
            self.clear()
        if sum(map(len, names)) <= _LONGEST_KEPT_NAMES:
            self[names] = plan
        return plan


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes many objects and frees none, so collecting would only double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
