"""A loaded Charter evaluates requests."""

import os
import time
from collections.abc import Collection, Mapping
from datetime import datetime
from decimal import Decimal
from itertools import repeat
from typing import Any, Self

from msgspec.structs import replace

from xybern.charter import loader, sources
from xybern.charter.clauses import Clause
from xybern.charter.conditions import clauses
from xybern.charter.conversation.view import supposed
from xybern.charter.handoffs import Routes, stricter
from xybern.charter.judged import JudgedClause, deciding
from xybern.charter.plans import Plan, Planner
from xybern.decision import Decision
from xybern.model.evaluation import BuiltIn, Charge, Evaluation
from xybern.model.names import MODEL_CALL
from xybern.model.request import NEW_SESSION, NO_CONTEXT, Context, Request
from xybern.values.form import OverLimit, snapshot
from xybern.values.results import Filter

_NOTHING_USED = repeat(Decimal(0))
_MAX_NOTED = 20
_MAX_PLANS = 50_000
_LONGEST_KEPT_NAMES = 400


class Charter:
    """A Charter holds the rules. It never changes, and is safe to share between threads."""

    def __init__(self, text: str, origin: str = "charter") -> None:
        self.text = text
        self.origin = origin
        self.contents = loader.load(text, origin)
        self.planner = Planner(self.contents)
        self.routes = Routes(self.contents)
        self.tests = self.contents.tests
        self._plans = _Plans(self.planner)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        origin = os.fspath(path)
        return cls(sources.read(origin), origin)

    @classmethod
    def parse(cls, text: str, origin: str = "charter") -> Self:
        return cls(text, origin)

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.text, self.origin)

    def decide(
        self,
        agent: str,
        action: str,
        arguments: object = None,
        *,
        server: str | None = None,
        user: str | None = None,
        attributes: Mapping[str, object] | None = None,
        prompt: str | None = None,
        at: datetime | None = None,
        returned: Mapping[str, object] | None = None,
    ) -> Decision:
        """Give the verdict on a call as the first of a session, with no hand-off above it and no budget spent.

        `returned` has the result that each tool has returned so far, by the tool's name.
        """
        try:
            request = Request(
                agent,
                action,
                snapshot(arguments)[0],
                time=at.timestamp() if at else time.time(),
                user=user,
                prompt=prompt,
                conversation=supposed(prompt, returned) if self.contents.reads_conversation else None,
                attributes=snapshot(attributes)[0] if attributes else None,
                server=server,
            )
        except OverLimit as error:
            return Decision("block", BuiltIn.LIMITS, str(error))
        result = self.evaluate(request, NEW_SESSION)
        if result.charges:
            result = result.within_limits(_NOTHING_USED)
        return Decision(result.verdict, result.rule, result.reason)

    def evaluate(self, request: Request, context: Context = NO_CONTEXT) -> Evaluation:
        """Give the verdict on a call or hand-off, and what the workspace must still count or remember for it."""
        if request.target is not None:
            return self._beneath_hops(self.routes.between(request.agent, request.target).evaluation, request, context)
        plan = self._plans[request.agent, request.action]
        evaluation = plan.evaluate(request, context)
        if request.hops:
            evaluation = self._beneath_hops(evaluation, request, context)
        if plan.shadows:
            evaluation = _noting(evaluation, plan.shadowed(request, context))
        if not (request.hops or plan.budgets or plan.marks) or evaluation.verdict in ("block", "terminate"):
            return evaluation
        return replace(evaluation, charges=self._charges(plan, request), marks=plan.marks)

    def may_be_slow(self, request: Request) -> bool:
        """A parser can take a second even over a short text."""
        granted = clauses(*(grant.when for grant, _ in self.routes.grants_above(request)))
        return self._plans[request.agent, request.action].is_slow or any(clause.is_slow for clause in granted)

    def charges_and_marks(
        self, request: Request, counters: Collection[str] | None = None
    ) -> tuple[tuple[Charge, ...], tuple[str, ...]]:
        """Give a request's charges and marks, whatever its verdict. See `Budget.charges` for `counters`."""
        if request.target is not None:
            return (), ()
        plan = self._plans[request.agent, request.action]
        return self._charges(plan, request, counters), plan.marks

    def reads_history(self, request: Request) -> bool:
        """Conditions on history are unknown unless the context has it."""
        return bool(self.contents.marks) and any(clause.marks for clause in self._asking(request))

    def facts(self, request: Request) -> dict[str, Any]:
        """Another process needs these in its context to evaluate the request. They hold no argument's value."""
        return {
            clause.fact.key: clause.fact.work_out(clause.path.elements(request), request)
            for clause in self._asking(request)
            if clause.fact
        }

    def questions(self, request: Request) -> dict[str, JudgedClause]:
        """Give the `judge` clauses that bear on the request, by their keys."""
        return {clause.key: clause for clause in self._asking(request) if isinstance(clause, JudgedClause)}

    def next_question(self, request: Request, context: Context) -> JudgedClause | None:
        """Give a question that has not been asked, and whose answer could change the verdict."""
        known, questions = context.judged or {}, self.questions(request)
        keys = [key for key, clause in questions.items() if key not in known and clause.subject(request)]
        if not keys:
            return None
        if context.history is None and self.reads_history(request):  # Only a server could tell which of them matter.
            return questions[keys[0]]
        plan, settled = self._plans[request.agent, request.action], replace(context, facts=self.facts(request))

        def outcome(answers: Mapping[str, bool]) -> object:
            supposed = replace(settled, judged={**known, **answers})
            evaluation = self.evaluate(request, supposed)
            asked = evaluation.requirement if evaluation.verdict == "escalate" else None
            return evaluation.verdict, asked, [shadow.rule for shadow in plan.shadowed(request, supposed)]

        return questions.get(deciding(keys, outcome) or "")

    def plan_of_model_calls(self, agent: str) -> Plan:
        return self._plans[agent, MODEL_CALL]

    def result_filter(self, agent: str, action_name: str) -> Filter | None:
        """Give what `results` does to each text that this tool returns, if anything."""
        return self._plans[agent, action_name].result_filter

    def explain(self, request: Request, context: Context = NO_CONTEXT) -> list[str]:
        """Give a line for each entry that bears on the request, saying why it does or does not match."""
        from xybern.charter.explain import explain

        lines, evaluation = explain(self.planner, self.routes, request, context), self.evaluate(request, context)
        if evaluation.rule == BuiltIn.DEFAULT and request.target is None:
            lines.append(f"default: no rule matches for certain, so {evaluation.verdict}")
        return lines

    def _beneath_hops(self, evaluation: Evaluation, request: Request, context: Context) -> Evaluation:
        refusal = self.routes.refusal(request, context)
        return stricter(evaluation, refusal) if refusal else evaluation

    def _charges(self, plan: Plan, request: Request, counters: Collection[str] | None = None) -> tuple[Charge, ...]:
        charges = [grant.charge(request, hop) for grant, hop in self.routes.grants_above(request)]
        charges += [charge for budget in plan.budgets for charge in budget.charges(request, counters)]
        return tuple({charge.counter: charge for charge in charges if charge}.values())

    def _asking(self, request: Request) -> tuple[Clause, ...]:
        if request.target is not None or not self.contents.asks:
            return ()
        asking = self._plans[request.agent, request.action].asking
        if request.hops:
            asking += tuple(clauses(*(grant.when for grant, _ in self.routes.grants_above(request))))
        return asking


def _noting(evaluation: Evaluation, shadows: list[Evaluation]) -> Evaluation:
    """Shadow rules that match are recorded in the reason, and change nothing else."""
    if not shadows:
        return evaluation
    notes = "; ".join(f"{shadow.rule} would {shadow.verdict}" for shadow in shadows[:_MAX_NOTED])
    holds = evaluation.held_by if evaluation.verdict == "escalate" else ()
    return replace(evaluation, reason=f"{evaluation.reason} [shadow: {notes}]", holds=holds)


class _Plans(dict[tuple[str, str], Plan]):
    """This holds a plan for each agent and action, made when it is first needed."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner

    def __missing__(self, names: tuple[str, str]) -> Plan:
        plan = self._planner.plan(*names)
        if len(self) >= _MAX_PLANS:
            self.clear()
        if sum(map(len, names)) <= _LONGEST_KEPT_NAMES:
            self[names] = plan
        return plan
