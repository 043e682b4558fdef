"""The second stage of a decision: stops, budgets, grants, escalations and the record, in one transaction."""

from msgspec.structs import replace

from xybern.model.agents import Pin
from xybern.model.decision import Decision
from xybern.model.decision_point import WorkspaceState
from xybern.model.evaluation import STRICTNESS, Evaluation
from xybern.model.record import Content, entry_of
from xybern.model.request import Binding, Request
from xybern.workspace.state import controls, escalations, history, pins
from xybern.workspace.state.counters import Counter
from xybern.workspace.storage.transaction import Transaction


def settle(tx: Transaction, state: WorkspaceState, action: Request, content: Content, match: Evaluation) -> Decision:
    stop = state.stop(action)
    match = stop or match
    counters = [Counter(tx, charge, action.enforced) for charge in match.charges]
    for counter in counters:
        counter.keep_up()
    match = after_limits(match, counters)

    escalation_id = None
    if action.pin is not None and match.verdict in ("allow", "escalate"):
        escalation_id, match = _after_pin(tx, action, action.pin, match)
    if match.verdict == "escalate" and action.enforced and escalation_id is None:
        escalation_id, match = _after_asking(tx, action, match)

    entry = entry_of(action, content, match.verdict, match.rule, match.reason)
    entry.record.escalation_id = escalation_id
    tx.entries.append(entry)

    if match.verdict == "terminate" and action.enforced and stop is None:
        end_session(tx, action.session, match.rule, match.reason, action.termination_scope)
    if match.verdict != "allow":
        return entry.decision()
    history.leave(tx, action, match.marks)
    for counter in counters:
        counter.spend()
    tightest = max(counters, key=lambda counter: counter.used / (counter.charge.limit or 1), default=None)
    return entry.decision(usage=tightest.usage if tightest else None)


def end_session(tx: Transaction, session: str, rule: str, reason: str, termination_scope: str) -> None:
    controls.stop(tx, "session", session, reason, rule, termination_scope)
    escalations.cancel(tx, session=session, termination_scope=termination_scope)


def after_limits(match: Evaluation, counters: list[Counter]) -> Evaluation:
    for counter in counters:
        charge = counter.charge
        if counter.would_go_over and STRICTNESS[charge.verdict] > STRICTNESS[match.verdict]:
            match = replace(match, verdict=charge.verdict, rule=charge.rule, reason=charge.reason)
    return match


def _after_pin(tx: Transaction, action: Request, pin: Pin, match: Evaluation) -> tuple[str | None, Evaluation]:
    """A changed tool is a question of its own, whatever the arguments. Once it is accepted, the call's is asked."""
    hold = pins.see(tx, action.agent, pin)
    if hold is None or not action.enforced:
        return None, hold or match
    change = replace(action, arguments={hold.rule: [pin.server, pin.digest]}, user=None, binding=Binding())
    escalation_id, answered = _after_asking(tx, change, hold)
    if answered.verdict != "allow":
        return escalation_id, answered
    pins.accept(tx, action.agent, pin, escalation_id)
    return None, match


def _after_asking(tx: Transaction, action: Request, match: Evaluation) -> tuple[str, Evaluation]:
    asked = escalations.ask(tx, action, match)
    if asked.status == "pending":
        return asked.id, match
    reason = escalations.describe_answers(escalations.answers(tx, asked.id))
    return asked.id, replace(match, verdict="allow" if asked.status == "spent" else "block", reason=reason)
