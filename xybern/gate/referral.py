"""Verdicts that take a wait: the workspace settles them if shared state matters, and holds them if a person does."""

import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from xybern.config import Settings
from xybern.exceptions import ApprovalRejected, XybernError
from xybern.gate import faults, listeners
from xybern.gate.calls import Call, ToolCall
from xybern.gate.clerk import Clerk, refusal_for
from xybern.gate.policy import ActivePolicy
from xybern.gate.ruling import Ruling
from xybern.gate.steps import Awaiting, Blocking, Calling, Steps, Waiting
from xybern.journal.flusher import JournalFlusher
from xybern.model.admin import AdminApi, Conflict
from xybern.model.decision_point import DecisionPoint, EscalationStatus
from xybern.model.evaluation import BuiltIn, Evaluation
from xybern.model.request import Request

_INVALID = Evaluation("block", BuiltIn.INVALID_ARGUMENTS, "The tool would not accept these arguments")


class InvalidArguments(Exception):
    """The framework would reject this call, so no person was asked. Holds its error, or the text to tell."""


class Referral:
    """`desk` lets the application's `on_escalation` answer, and is given only for an embedded workspace."""

    def __init__(
        self,
        settings: Settings,
        policy: ActivePolicy,
        clerk: Clerk,
        decision_point: DecisionPoint,
        flusher: JournalFlusher,
        admin_api: AdminApi | None,
    ) -> None:
        self._settings = settings
        self._policy = policy
        self._clerk = clerk
        self._decision_point = decision_point
        self._flusher = flusher
        self._admin_api = admin_api

    def look_up_history(self, action: Request) -> Steps[None]:
        action.history = yield Blocking(self._decision_point.history, action)

    def consult(self, ruling: Ruling, match: Evaluation, arguments: object, call: Call) -> Steps[None]:
        ruling.match = match
        ruling.keep(arguments)
        if ruling.action.enforced and type(call) is ToolCall:
            self._refuse_if_invalid(ruling, call)
        yield from self._settle(ruling)
        if ruling.decision.verdict == "escalate" and ruling.action.enforced:
            yield from self._hold(ruling, call)
        self._clerk.act_on(ruling, ruling.decision.verdict)

    def _refuse_if_invalid(self, ruling: Ruling, call: ToolCall) -> None:
        verdicts = [ruling.match.verdict, *(charge.verdict for charge in ruling.match.charges)]
        may_ask = "escalate" in verdicts and ruling.match.verdict != "terminate"
        if may_ask and call.validate is not None and (problem := call.validate()) is not None:
            self._clerk.record(ruling, _INVALID)
            self._clerk.report(ruling)
            raise InvalidArguments(problem)

    def _settle(self, ruling: Ruling) -> Steps[None]:
        action, match = ruling.action, ruling.match
        self._flusher.start()  # in a forked child, nothing else may have started it
        try:
            if action.pin is not None and action.enforced:  # an earlier sight of the tool may be in the journal
                yield Blocking(self._decision_point.catch_up)
            ruling.answer = yield Blocking(self._decision_point.settle, action, ruling.content, match)
        except Exception as error:
            faults.note(error, "An action could not be decided")
            if not action.enforced:
                self._clerk.record(ruling, match)
            elif match.verdict == "terminate":
                self._policy.end_here(action.session, match.reason)
                self._clerk.record(ruling, match)
            else:
                may_quote_arguments = self._settings.redact and not isinstance(error, XybernError)
                why = type(error).__name__ if may_quote_arguments else faults.describe(error)
                self._clerk.record(ruling, Evaluation("block", BuiltIn.UNAVAILABLE, why))
        if ruling.decision.verdict == "terminate":
            self._policy.expire()

    def _hold(self, ruling: Ruling, call: Call) -> Steps[None]:
        """Wait for people. An approval may go to a twin of this call, and then this one asks again."""
        deadline = time.monotonic() + self._settings.escalation_wait
        while ruling.decision.verdict == "escalate":
            seconds = deadline - time.monotonic()
            if seconds <= 0 and self._settings.on_escalation is None:
                return
            self._clerk.report(ruling, waiting=True)
            status = yield from self._ask_application(ruling, deadline)
            if status == "pending" and seconds > 0:
                watch = self._decision_point.watch(ruling.decision.escalation_id or "")
                left = deadline - time.monotonic()
                step = Calling(partial(call.wait, watch, left, ruling.decision)) if call.wait else Waiting(watch, left)
                status = (yield step) or "pending"
            if status == "pending":
                raise refusal_for(ruling.decision)
            yield from self._judge_again(ruling, status)

    def _ask_application(self, ruling: Ruling, deadline: float) -> Steps[EscalationStatus]:
        """With no `escalation_wait`, the callback is the only wait, and takes as long as it needs."""
        callback, admin_api, id = self._settings.on_escalation, self._admin_api, ruling.decision.escalation_id or ""
        if callback is None or admin_api is None:
            return "pending"
        escalation = yield Blocking(admin_api.escalation, id)

        def left() -> float | None:
            return max(deadline - time.monotonic(), 0) if self._settings.escalation_wait > 0 else None

        def ask() -> object:
            answer = callback(replace(escalation, prompt=escalation.prompt or ruling.action.prompt))
            if not isinstance(answer, Awaitable):
                _pass_on(answer, admin_api, id)  # from this thread, so that a late answer still counts for the next try
            return answer

        try:
            if isinstance(answer := (yield Calling(ask, left())), Awaitable):
                yield Blocking(_pass_on, (yield Awaiting(answer, left())), admin_api, id)
        except Exception as error:
            listeners.log_failure("on_escalation", error)
        return (yield Blocking(admin_api.escalation, id)).status  # type: ignore[no-any-return]

    def _judge_again(self, ruling: Ruling, status: EscalationStatus) -> Steps[None]:
        """The rules may have changed during the wait. Only stricter ones count: a person's answer still stands."""
        action, policy, held = ruling.action, self._policy, ruling.decision
        ruling.renew()
        action.held = held.escalation_id
        if status == "expired":
            reason = f"Nobody answered {held.escalation_id} before it expired"
            self._clerk.record(ruling, Evaluation("block", held.rule, reason))
            self._clerk.report(ruling)
            raise ApprovalRejected(action.name, ruling.decision.reason, ruling.decision)
        policy.expire()
        policy.refresh()
        if policy.reads_history(action):
            yield from self.look_up_history(action)
        match = policy.match(action, ruling.encoded)
        if match.verdict == "allow" and held.rule != BuiltIn.TOOL_CHANGED:
            match = replace(match, verdict="escalate", rule=held.rule, reason=held.reason)
        ruling.match = match
        yield from self._settle(ruling)


def _pass_on(answer: object, admin_api: AdminApi, id: str) -> None:
    if not isinstance(answer, bool | None):
        raise TypeError(f"it must return True, False or None, not {type(answer).__name__}")
    if answer is not None:
        with suppress(Conflict):  # somebody else was quicker
            admin_api.answer(id, answer, None)
