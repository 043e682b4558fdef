"""From an action to its verdict: match it, settle it if shared state matters, hold it if a person does."""

import time
from collections.abc import Awaitable
from functools import partial

from msgspec.structs import replace

from xybern.config import Settings
from xybern.exceptions import (
    ApprovalRejected,
    PolicyBlocked,
    PolicyEscalated,
    SessionTerminated,
    XybernError,
    XybernUnavailable,
)
from xybern.gate import faults, report, tracing
from xybern.gate.calls import Call, ToolCall
from xybern.gate.context import Scope, process_session
from xybern.gate.rules import Rules
from xybern.gate.ruling import Ruling
from xybern.gate.steps import Awaiting, Blocking, Rest, Steps, Waiting
from xybern.ledger.courier import Courier
from xybern.model.action import Action
from xybern.model.authority import Authority, EscalationStatus
from xybern.model.decision import Decision
from xybern.model.desk import Conflict, Desk
from xybern.model.match import BuiltIn, Match, Verdict
from xybern.model.names import record_id
from xybern.model.record import Content, content_of, entry_of, sha256
from xybern.model.values import OverLimit, oversize_sha256, snapshot


class Invalid(Exception):
    """The framework would reject this call, so no person was asked. Holds its error, or the text to tell."""


class Judge:
    """`desk` lets the application's `on_escalation` answer, and is given only for an embedded workspace."""

    def __init__(self, settings: Settings, rules: Rules, authority: Authority, courier: Courier, desk: Desk | None):
        self._settings = settings
        self._rules = rules
        self._authority = authority
        self._courier = courier
        self._desk = desk
        self._keeps_arguments = {enforced: settings.keeps_arguments(enforced) for enforced in (False, True)}

    def decide(
        self, agent: str, name: str, arguments: object, target: str | None, scope: Scope, call: Call
    ) -> tuple[Ruling, Rest]:
        """The action may run unless this, or the rest that it returns, raises. The names are clean text."""
        chain, session = scope.chain, scope.session or process_session()
        assert chain is not None
        action = Action(
            agent,
            name,
            {},
            record_id(),
            time.time(),
            session.id,
            chain.id,
            next(chain.steps),
            session.user,
            scope.hops,
            target,
            chain.prompt,
            self._rules.enforcing,
        )
        ruling = Ruling(action, chain)
        if tracing.may_be_on():
            return ruling, tracing.traced(partial(self._take, ruling, arguments, call), ruling, scope, call)
        return ruling, self._take(ruling, arguments, call)

    def _take(self, ruling: Ruling, arguments: object, call: Call) -> Rest:
        rules, action = self._rules, ruling.action
        try:
            action.arguments, ruling.encoded = snapshot(arguments)
        except OverLimit as limit:
            # Only observing needs the hash, and a refusal should be quick.
            ruling.content = Content(arguments_sha256=None if action.enforced else oversize_sha256(arguments))
            return self.conclude(ruling, Match("block", BuiltIn.LIMITS, str(limit)))
        ruling.content = content_of(action, ruling.encoded)
        if not self._keeps_arguments[action.enforced]:
            ruling.content = Content(arguments_sha256=sha256(ruling.content.arguments))
        if rules.has_stops and (stop := rules.stop(action)):
            return self.conclude(ruling, stop)
        if rules.has_history and rules.reads_history(action):
            return self._match_with_history(ruling, arguments, call)
        return self._match(ruling, arguments, call)

    def _match_with_history(self, ruling: Ruling, arguments: object, call: Call) -> Steps[None]:
        ruling.keep(arguments)
        ruling.action.history = yield Blocking(self._authority.history, ruling.action)
        yield from self._match(ruling, arguments, call)

    def _match(self, ruling: Ruling, arguments: object, call: Call) -> Rest:
        rules, action = self._rules, ruling.action
        match = rules.match(action, ruling.encoded)
        asks = rules.asks_always and action.enforced  # and then `match` is only the floor for an outage
        if asks and (objection := rules.objection(action, ruling.encoded)):
            return self.conclude(ruling, objection)
        if (call.objection or call.pin) and (asks or match.verdict in ("allow", "escalate")):
            if call.objection is not None:
                return self.conclude(ruling, call.objection)
            action.pin, asks = call.pin, True
        if asks or match.needs_workspace(action.enforced):
            return self._consult(ruling, match, arguments, call)
        return self.conclude(ruling, match)

    def _consult(self, ruling: Ruling, match: Match, arguments: object, call: Call) -> Steps[None]:
        ruling.match = match
        ruling.keep(arguments)
        if ruling.action.enforced and type(call) is ToolCall:
            self._refuse_if_invalid(ruling, call)
        yield from self._settle(ruling)
        if ruling.decision.verdict == "escalate" and ruling.action.enforced:
            yield from self._hold(ruling, call)
        self._act_on(ruling, ruling.decision.verdict)

    def conclude(self, ruling: Ruling, match: Match) -> Rest:
        """Record a verdict that needs no shared state, and act on it."""
        ruling.match = match
        self._record(ruling, match)
        self._act_on(ruling, match.verdict)
        return ()

    def _record(self, ruling: Ruling, match: Match) -> None:
        entry = ruling.answer = entry_of(ruling.action, ruling.content, match.verdict, match.rule, match.reason)
        try:
            self._courier.journal.append(entry)
        except Exception as error:
            if ruling.action.enforced and match.verdict == "allow":
                raise  # nothing runs without its record
            faults.note(error, "Records are being dropped")

    def _act_on(self, ruling: Ruling, verdict: Verdict) -> None:
        if report.listeners or self._settings.trace:
            self._report(ruling)
        if verdict != "allow" and ruling.action.enforced:
            raise _refusal(ruling.decision)

    def _report(self, ruling: Ruling, waiting: bool = False) -> None:
        if self._settings.trace:
            report.trace(ruling.decision, time.time() - ruling.action.time, waiting)
        report.notify(ruling.decision)

    def _refuse_if_invalid(self, ruling: Ruling, call: ToolCall) -> None:
        verdicts = [ruling.match.verdict, *(charge.verdict for charge in ruling.match.charges)]
        may_ask = "escalate" in verdicts and ruling.match.verdict != "terminate"
        if may_ask and call.validate is not None and (problem := call.validate()) is not None:
            self._record(ruling, Match("block", BuiltIn.INVALID_ARGUMENTS, "The tool would not accept these arguments"))
            self._report(ruling)
            raise Invalid(problem)

    def _settle(self, ruling: Ruling) -> Steps[None]:
        action, match = ruling.action, ruling.match
        self._courier.start()  # in a forked child, nothing else may have started it
        try:
            if action.pin is not None and action.enforced:  # an earlier sight of the tool may be in the journal
                yield Blocking(self._authority.catch_up)
            ruling.answer = yield Blocking(self._authority.settle, action, ruling.content, match)
        except Exception as error:
            faults.note(error, "An action could not be decided")
            if not action.enforced:
                self._record(ruling, match)
            elif match.verdict == "terminate":
                self._rules.end_here(action.session, match.reason)
                self._record(ruling, match)
            else:
                may_quote_arguments = self._settings.redact and not isinstance(error, XybernError)
                why = type(error).__name__ if may_quote_arguments else faults.describe(error)
                self._record(ruling, Match("block", BuiltIn.UNAVAILABLE, why))
        if ruling.decision.verdict == "terminate":
            self._rules.expire()

    def _hold(self, ruling: Ruling, call: Call) -> Steps[None]:
        """Wait for people. An approval may go to a twin of this call, and then this one asks again."""
        deadline = time.monotonic() + self._settings.escalation_wait
        while ruling.decision.verdict == "escalate":
            seconds = deadline - time.monotonic()
            if seconds <= 0 and self._settings.on_escalation is None:
                return
            self._report(ruling, waiting=True)
            status = yield from self._ask_application(ruling)
            if status == "pending" and seconds > 0:
                watch = self._authority.watch(ruling.decision.escalation_id or "")
                left = deadline - time.monotonic()
                step = Blocking(call.wait, watch, left, ruling.decision) if call.wait else Waiting(watch, left)
                status = (yield step) or "pending"
            if status == "pending":
                raise _refusal(ruling.decision)
            yield from self._judge_again(ruling, status)

    def _ask_application(self, ruling: Ruling) -> Steps[EscalationStatus]:
        callback, desk, id = self._settings.on_escalation, self._desk, ruling.decision.escalation_id or ""
        if callback is None or desk is None:
            return "pending"
        escalation = yield Blocking(desk.escalation, id)
        try:
            answer = yield Blocking(callback, replace(escalation, prompt=escalation.prompt or ruling.action.prompt))
            if isinstance(answer, Awaitable):
                answer = yield Awaiting(answer)
            if not isinstance(answer, bool | None):
                raise TypeError(f"it must return True, False or None, not {type(answer).__name__}")
        except Exception as error:
            report.log_failure("on_escalation", error)
            answer = None
        try:
            escalation = (
                yield Blocking(desk.escalation, id) if answer is None else Blocking(desk.answer, id, answer, None)
            )
        except Conflict:
            escalation = yield Blocking(desk.escalation, id)
        return escalation.status  # type: ignore[no-any-return]

    def _judge_again(self, ruling: Ruling, status: EscalationStatus) -> Steps[None]:
        """The rules may have changed during the wait. Only stricter ones count: a person's answer still stands."""
        action, rules, held = ruling.action, self._rules, ruling.decision
        ruling.renew()
        action.held = held.escalation_id
        if status == "expired":
            self._record(ruling, Match("block", held.rule, f"Nobody answered {held.escalation_id} before it expired"))
            self._report(ruling)
            raise ApprovalRejected(action.name, ruling.decision.reason, ruling.decision)
        rules.expire()
        rules.refresh()
        if rules.reads_history(action):
            action.history = yield Blocking(self._authority.history, action)
        match = rules.match(action, ruling.encoded)
        if match.verdict == "allow" and held.rule != BuiltIn.TOOL_CHANGED:
            match = replace(match, verdict="escalate", rule=held.rule, reason=held.reason)
        ruling.match = match
        yield from self._settle(ruling)


def _refusal(decision: Decision) -> PolicyBlocked:
    kind: type[PolicyBlocked] = PolicyBlocked
    if decision.verdict == "terminate":
        kind = SessionTerminated
    elif decision.verdict == "escalate":
        kind = PolicyEscalated
    elif decision.escalation_id:
        kind = ApprovalRejected
    elif decision.rule in (BuiltIn.UNAVAILABLE, BuiltIn.NO_CHARTER):
        kind = XybernUnavailable
    name = decision.action if decision.target is None else f"The hand-off to {decision.target}"
    return kind(name or "", decision.reason, decision)
