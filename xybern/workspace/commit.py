"""The last stage of a decision applies stops, budgets, grants and escalations, and records it, all at once."""

from collections.abc import Sequence

from msgspec.structs import replace

from xybern.model.agents import Pin
from xybern.model.coverage import Coverage, coverage_of
from xybern.model.decided import Decided, Usage, entry_of
from xybern.model.decision_point import Outdated, WorkspaceState
from xybern.model.evaluation import BuiltIn, Evaluation, Hold
from xybern.model.request import Binding, Context, Request
from xybern.workspace.state import controls, escalations, history, pins
from xybern.workspace.state.counters import Counter
from xybern.workspace.state.escalations import Fingerprints
from xybern.workspace.storage.secrets import Secrets
from xybern.workspace.storage.transaction import Transaction


def fingerprints(
    secrets: Secrets, request: Request, evaluation: Evaluation, reported: Coverage | None = None
) -> Fingerprints | None:
    """These find a call's approval, if it can be held. Hashing large arguments is slow, so do it before locking."""
    if not request.enforced or not (evaluation.may_hold or request.held is not None):
        return None
    prints = escalations.fingerprints(secrets, request)
    if evaluation.verdict != "escalate":
        return prints
    coverage = reported or coverage_of(request, evaluation)
    return prints._replace(scope=escalations.scope_of(secrets, request, evaluation, coverage), paths=coverage.paths)


def commit(
    tx: Transaction,
    state: WorkspaceState,
    request: Request,
    context: Context,
    evaluation: Evaluation,
    prints: Fingerprints | None = None,
) -> Decided:
    """Without `prints` nobody is asked, and a hold is only recorded."""
    if context.history is not None and history.of(tx, request) != context.history:
        raise Outdated("The session has done something more since this request was evaluated")
    stop = state.stop(request)
    result = stop or _still_held(tx, request, evaluation)
    counters = [Counter(tx, charge, request.enforced) for charge in result.charges]
    for counter in counters:
        counter.keep_up()
    result = result.within_limits(counter.used for counter in counters)

    escalation_id = None
    if request.pin is not None and result.verdict in ("allow", "escalate"):
        escalation_id, result = _after_pin(tx, request, request.pin, result)
    if result.verdict == "escalate" and prints is not None and escalation_id is None:
        escalation_id, result = _after_asking(tx, request, result, prints)

    decided = Decided(request, context, evaluation, entry_of(request, result, escalation_id))
    tx.entries.append(decided.entry)
    if result.verdict == "terminate" and request.enforced and stop is None:
        end_session(tx, request.session, result.rule, result.reason, request.termination_scope)
    if result.verdict == "allow":
        decided.usage = spend(tx, request, result.marks, counters)
    return decided


def spend(tx: Transaction, request: Request, marks: Sequence[str], counters: Sequence[Counter]) -> Usage | None:
    """Count and remember a request that may run, and give the usage of its tightest limit."""
    if marks:
        history.leave(tx, request, marks)
    for counter in counters:
        counter.spend()
    tightest = max(counters, key=lambda counter: counter.used / (counter.charge.limit or 1), default=None)
    return Usage(tightest.used, tightest.charge.limit) if tightest else None


def end_session(tx: Transaction, session: str, rule: str, reason: str, termination_scope: str) -> None:
    controls.stop(tx, "session", session, reason, rule, termination_scope)
    escalations.cancel(tx, session=session, termination_scope=termination_scope)


def _still_held(tx: Transaction, request: Request, evaluation: Evaluation) -> Evaluation:
    """A person's answer stands, even if the rules were loosened while the call waited for it."""
    if request.held is None or evaluation.verdict != "allow":
        return evaluation
    held = escalations.find(tx, request.held)
    if held.rule == BuiltIn.TOOL_CHANGED or held.standing_id:
        return evaluation
    holds = tuple(Hold(held.rule, quorums=quorums) for quorums in held.requirement.rules)
    return replace(evaluation, verdict="escalate", rule=held.rule, reason=held.reason, holds=holds)


def _after_pin(tx: Transaction, request: Request, pin: Pin, evaluation: Evaluation) -> tuple[str | None, Evaluation]:
    """A changed tool is held for its own approval, whatever the arguments. The call's approval comes after it."""
    hold = pins.see(tx, request.agent, pin)
    if hold is None or not request.enforced:
        return None, hold or evaluation
    change = replace(request, arguments={hold.rule: [pin.server, pin.digest]}, user=None, binding=Binding())
    escalation_id, answered = _after_asking(tx, change, hold, escalations.fingerprints(tx.secrets, change))
    if answered.verdict != "allow":
        return escalation_id, answered
    pins.accept(tx, request.agent, pin, escalation_id)
    return None, evaluation


def _after_asking(tx: Transaction, request: Request, hold: Evaluation, prints: Fingerprints) -> tuple[str, Evaluation]:
    found = escalations.ask(tx, request, hold, prints)
    if found.status == "pending":
        return found.id, hold
    reason = found.reason or escalations.describe_answers(escalations.answers(tx, found.id))
    return found.id, replace(hold, verdict="allow" if found.status == "spent" else "block", reason=reason)
