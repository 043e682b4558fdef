"""The Charter's rules on a model call itself: which model, what is sent to it, and how many tokens it may use."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from xybern.charter.detectors import Detector
from xybern.charter.entries import ModelRule
from xybern.formats import ModelRequest
from xybern.gate.calls import ToolCall
from xybern.gate.context import Scope
from xybern.gate.gate import Gate
from xybern.model.evaluation import Charge
from xybern.model.names import MODEL_CALL, record_id
from xybern.model.record import MAX_TOKENS, TokenUse
from xybern.model.request import NO_CONTEXT, Request
from xybern.model_calls import NAME
from xybern.util.steps import Steps
from xybern.values.form import clean_text
from xybern.values.results import Filter, WouldChange, map_texts

_LONGEST_NAME = 500


class ModelCallRules:
    """`scope` gives where the call stands, and is told whether that must be in the conversation's own session."""

    def __init__(self, gate: Gate, agent: str, request: ModelRequest, scope: Callable[[bool], Scope]) -> None:
        self._gate = gate
        self._request = request
        self._scope = scope
        self._is_governed = gate.registry.governs(agent)
        self._agent, self._model = clean_text(agent), clean_text(request.model)[:_LONGEST_NAME]
        charter = gate.policy.charter
        self._plan = charter.plan_of_model_calls(self._agent) if charter and self._is_governed else None
        self._budgets = self._plan.budgets if self._plan else ()
        self._decided: Request | None = None
        self._charges: tuple[Charge, ...] = ()

    @property
    def needs_count(self) -> bool:
        return bool(self._budgets)

    def mask(self) -> bool:
        """This returns whether the request has changed."""
        change = self._plan and self._plan.result_filter
        return bool(change and self._request.change_texts(partial(map_texts, change=change)))

    def authorize(self) -> Steps[None]:
        """This raises if the request may not be sent. One that no rule stands against, or counts, leaves no record."""
        if self._plan is None or not (self._plan.rules or self._budgets):
            return
        rules = [rule for rule in self._plan.rules if isinstance(rule, ModelRule)]
        detectors = {name: detector for rule in rules for name, detector in rule.blocks.items()}
        found = [name for name, detector in detectors.items() if self._holds(name, detector)]
        arguments: dict[str, Any] = {"model": self._model, "found": found} if found else {"model": self._model}
        if (
            self._budgets
            or self._plan.evaluate(Request(self._agent, MODEL_CALL, arguments), NO_CONTEXT).verdict != "allow"
        ):
            scope = replace(self._scope(any(budget.per == "session" for budget in self._budgets)), hops=())
            call = ToolCall(MODEL_CALL, arguments, self._agent, scope=scope)
            self._decided = (yield from self._gate.admit_model_call(call, scope, self.needs_count)).request
            charter = self._gate.policy.charter
            self._charges = charter.charges_and_marks(self._decided)[0] if charter else ()

    def count(self, tokens: int) -> None:
        if self._is_governed:
            use = TokenUse(record_id(), self._agent, self._model, min(tokens, MAX_TOKENS))
            if (request := self._decided) is not None:
                use.charges, use.enforced = self._charges, request.enforced
                use.session, use.chain, use.user = request.session, request.chain, request.user
            self._gate.registry.register(self._agent, NAME, {})
            self._gate.journal.append(use)

    def _holds(self, name: str, detector: Detector) -> bool:
        look = Filter(
            lambda text: text if detector(clean := clean_text(text)) == clean else "", name == "secret", only_looks=True
        )
        try:
            self._request.change_texts(partial(map_texts, change=look))
        except WouldChange:
            return True
        return False
