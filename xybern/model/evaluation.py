"""An evaluation is what the Charter says of a request, before shared state is consulted."""

from collections.abc import Iterable
from decimal import Context, Decimal
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from xybern.decision import Verdict as Verdict
from xybern.model.approvers import Quorum, Requirement

Mode = Literal["observe", "enforce"]

STRICTNESS: dict[Verdict, int] = {"allow": 0, "escalate": 1, "block": 2, "terminate": 3}
DEFAULT_EXPIRY = 24 * 3600.0
EXACT = Context(prec=300)  # The application's own context may round.


class BuiltIn:
    """A decision names one of these as its rule when no entry of the Charter made it."""

    ARGUMENTS_CHANGED = "arguments-changed"
    DEFAULT = "default"
    FAIL_OPEN = "fail-open"
    INVALID_ARGUMENTS = "invalid-arguments"
    KILLED = "killed"
    LIMITS = "limits"
    NO_CHARTER = "no-charter"
    NOT_GOVERNED = "not-governed"
    REVOKED = "revoked"
    SELF_PROTECTION = "self-protection"
    TOOL_CHANGED = "tool-changed"  # This holds a tool whose definition is not the pinned one.
    UNAVAILABLE = "unavailable"
    UNKNOWN_HANDOFF = "unknown-handoff"

    STOPS = (KILLED, REVOKED)


class Charge(Struct, frozen=True):
    """This is what an action would take from one budget or grant, and what happens if that is too much."""

    counter: str  # This names the budget and whose count it is, and survives edits of the Charter.
    amount: Decimal | None  # A negative or unreadable amount is None, which counts as going over.
    limit: Decimal
    window: float | None  # This is in seconds.
    verdict: Verdict
    rule: str
    reason: str


class Hold(Struct, frozen=True, omit_defaults=True):
    """This is what one entry of the Charter asks for when it escalates."""

    rule: str
    identity: str = ""  # It changes when the entry is edited. A hold without one takes no standing approval.
    quorums: tuple[Quorum, ...] = (Quorum(),)
    reads: tuple[str, ...] = ()  # These are paths into the arguments. With none, every argument matters.


class Evaluation(Struct, frozen=True, gc=False):
    """This is what the rules say of a request, and what the workspace must still count or remember for it."""

    verdict: Verdict
    rule: str
    reason: str
    charges: tuple[Charge, ...] = ()
    marks: tuple[str, ...] = ()  # These are left on the session and chain if it is allowed, for rules on history.
    holds: tuple[Hold, ...] = ()  # There is one for each entry that escalates and has a `then` of its own.
    expires: float = DEFAULT_EXPIRY  # An escalation stays open for so many seconds.
    is_final: bool = False  # The process refuses for a reason of its own, which no workspace could overrule.

    @property
    def held_by(self) -> tuple[Hold, ...]:
        return self.holds or (Hold(self.rule, self.reason),)

    @property
    def requirement(self) -> Requirement:
        return Requirement.of(hold.quorums for hold in self.held_by)

    @property
    def approvers(self) -> int:
        return self.requirement.missing()

    @property
    def may_hold(self) -> bool:
        verdicts = [self.verdict, *(charge.verdict for charge in self.charges)]
        return "escalate" in verdicts and self.verdict in ("allow", "escalate")

    def needs_workspace(self, enforced: bool) -> bool:
        """Shared state can change the verdict, or must change with it."""
        if self.verdict == "block" or self.is_final:
            return False
        return bool(self.charges or self.marks or (enforced and self.verdict != "allow"))

    def within_limits(self, used: Iterable[Decimal]) -> "Evaluation":
        """Give the verdict, given how much of each charge's limit has been used so far."""
        result = self
        for charge, so_far in zip(self.charges, used, strict=False):
            goes_over = charge.amount is None or EXACT.add(so_far, charge.amount) > charge.limit
            if goes_over and charge.verdict == "escalate":
                earlier = result.held_by if result.verdict == "escalate" else ()
                result = replace(result, holds=(*earlier, Hold(charge.rule)))
            if goes_over and STRICTNESS[charge.verdict] > STRICTNESS[result.verdict]:
                result = replace(result, verdict=charge.verdict, rule=charge.rule, reason=charge.reason)
        return result


def refusal(rule: str, reason: str, verdict: Verdict = "block") -> Evaluation:
    """Make a refusal that does not come from the Charter."""
    return Evaluation(verdict, rule, reason, is_final=True)


NO_CHARTER = Evaluation(
    "block",
    BuiltIn.NO_CHARTER,
    "Enforcing needs a Charter, and this workspace has no Charter."
    " `xybern charter init` writes one, and `xybern charter apply` puts it in force.",
)
NOTHING_TO_CHECK = Evaluation("allow", BuiltIn.NO_CHARTER, "There is no Charter")  # This applies only when observing.
