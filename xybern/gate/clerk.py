"""What follows every verdict: it is recorded, reported, and raised if it is a refusal."""

import time

from xybern.config import Settings
from xybern.exceptions import ApprovalRejected, PolicyBlocked, PolicyEscalated, SessionTerminated, XybernUnavailable
from xybern.gate import faults, listeners
from xybern.gate.ruling import Ruling
from xybern.gate.steps import Rest
from xybern.journal.journal import Journal
from xybern.model.decision import Decision
from xybern.model.evaluation import BuiltIn, Evaluation, Verdict
from xybern.model.record import entry_of


class Clerk:
    def __init__(self, settings: Settings, journal: Journal) -> None:
        self._traces = settings.trace
        self._journal = journal

    def conclude(self, ruling: Ruling, match: Evaluation) -> Rest:
        """Record a verdict that needs no shared state, and act on it."""
        ruling.match = match
        self.record(ruling, match)
        self.act_on(ruling, match.verdict)
        return ()

    def record(self, ruling: Ruling, match: Evaluation) -> None:
        entry = ruling.answer = entry_of(ruling.action, ruling.content, match.verdict, match.rule, match.reason)
        try:
            self._journal.append(entry)
        except Exception as error:
            if ruling.action.enforced and match.verdict == "allow":
                raise  # nothing runs without its record
            faults.note(error, "Records are being dropped")

    def act_on(self, ruling: Ruling, verdict: Verdict) -> None:
        if listeners.listeners or self._traces:
            self.report(ruling)
        if verdict != "allow" and ruling.action.enforced:
            raise refusal_for(ruling.decision)

    def report(self, ruling: Ruling, waiting: bool = False) -> None:
        if self._traces:
            listeners.trace(ruling.decision, time.time() - ruling.action.time, waiting)
        listeners.notify(ruling.decision)


def refusal_for(decision: Decision) -> PolicyBlocked:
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
