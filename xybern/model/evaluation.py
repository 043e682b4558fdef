"""What the Charter says of an action, and the shared state that is still to be consulted."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

Verdict = Literal["allow", "escalate", "block", "terminate"]
Mode = Literal["observe", "enforce"]

STRICTNESS: dict[Verdict, int] = {"allow": 0, "escalate": 1, "block": 2, "terminate": 3}
DEFAULT_EXPIRY = 24 * 3600.0


class BuiltIn:
    """What a decision names as its rule when no entry of the Charter made it."""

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
    TOOL_CHANGED = "tool-changed"  # holds calls to a tool whose definition is not the pinned one
    UNAVAILABLE = "unavailable"
    UNKNOWN_HANDOFF = "unknown-handoff"

    STOPS = (KILLED, REVOKED)


class Charge(Struct, frozen=True):
    """What an action would take from one budget or grant, and what happens if that is too much."""

    counter: str  # names the budget and whose count it is; stable across edits of the Charter
    amount: Decimal | None  # None when negative or unreadable, which counts as going over
    limit: Decimal
    window: float | None  # seconds
    verdict: Verdict
    rule: str
    reason: str


class Evaluation(Struct, frozen=True, omit_defaults=True):
    verdict: Verdict
    rule: str
    reason: str
    charges: tuple[Charge, ...] = ()
    marks: tuple[str, ...] = ()  # left on the session and chain if the action is allowed, for rules on history
    approvers: int = 1
    expires: float = DEFAULT_EXPIRY  # seconds that an escalation stays open

    def needs_workspace(self, enforced: bool) -> bool:
        """Whether shared state can change the verdict, or must change with it."""
        if self.verdict == "block":
            return False
        return bool(self.charges or self.marks or (enforced and self.verdict != "allow"))


NO_CHARTER = Evaluation(
    "block",
    BuiltIn.NO_CHARTER,
    "Enforcing needs a Charter, and this workspace has no Charter."
    " `xybern charter init` writes one, and `xybern charter apply` puts it in force.",
)
NOTHING_TO_CHECK = Evaluation("allow", BuiltIn.NO_CHARTER, "There is no Charter")  # when observing
