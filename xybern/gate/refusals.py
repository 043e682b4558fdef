"""These are the errors that stop a call on its way through the gate."""

from xybern.decision import Decision
from xybern.exceptions import ApprovalRejected, PolicyBlocked, PolicyEscalated, SessionTerminated, XybernUnavailable
from xybern.model.evaluation import BuiltIn


class InvalidArguments(Exception):
    """The framework would reject this call, so no person was asked. This holds its error, or the text to tell."""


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
