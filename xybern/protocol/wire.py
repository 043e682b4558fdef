"""A process and a server exchange these messages, besides those of the `AdminApi`."""

from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, field

from xybern.exceptions import ConfigError, XybernError
from xybern.model.access import ApiKey, Forbidden, Role, Unauthenticated
from xybern.model.admin import Conflict, NotFound
from xybern.model.agents import Pin
from xybern.model.coverage import Coverage
from xybern.model.decision_point import EscalationStatus, Outdated, WorkspaceState
from xybern.model.evaluation import DEFAULT_EXPIRY, Hold, Verdict
from xybern.model.record import Line
from xybern.model.request import History

PREFIX = "/api/v1"
SIGNATURE_HEADER = "xybern-signature"  # It holds the agent's public key, a dot and its signature, in base64url.
MAX_BODY = 8 << 20
MAX_NAME = 1000
MAX_REASON = 10_000
MAX_SKEW = 300.0  # A signed request's id may be this many seconds from the server's clock.
MAX_BATCHES = 100  # One request may hold this many.
MAX_WAIT = 20.0  # A watch stays open for this many seconds. Proxies give up after 30 or 60.
RECORD_ID = r"\Arec_[0-9a-f]{20,40}\Z"
SHA256 = r"\A[0-9a-f]{64}\Z"

Name = Annotated[str, Meta(max_length=MAX_NAME)]
RecordId = Annotated[str, Meta(pattern=RECORD_ID, extra_json_schema={"pattern": f"^{RECORD_ID[2:-2]}$"})]


class Invalid(ConfigError):
    """The server found the request malformed."""


class TooLarge(XybernError):
    """The request is over a limit."""


class Busy(XybernError):
    """Too many requests are waiting, or too many guesses were wrong."""

    def __init__(self, message: str, seconds: int = 1) -> None:
        super().__init__(message)
        self.seconds = seconds


class StaleCharter(Conflict):
    """The request's facts were worked out for a Charter that is no longer in force."""


class UnknownSigner(Unauthenticated):
    """The key that signed the request is not registered for its agent."""


class RetiredSigner(Unauthenticated):
    """The agent's key has been rotated out. Its machine must make another."""


# This gives each error's code and status. Subclasses come first.
ERRORS: dict[type[XybernError], tuple[str, int]] = {
    ConfigError: ("invalid", 400),
    UnknownSigner: ("unknown_signer", 401),
    RetiredSigner: ("retired_signer", 401),
    Unauthenticated: ("unauthenticated", 401),
    Forbidden: ("forbidden", 403),
    NotFound: ("not_found", 404),
    StaleCharter: ("stale_charter", 409),
    Conflict: ("conflict", 409),
    Outdated: ("outdated", 409),
    TooLarge: ("too_large", 413),
    Busy: ("busy", 429),
}


class Problem(Struct):
    """This is the body of every error."""

    error: str
    message: str


class Registration(Struct, forbid_unknown_fields=True):
    name: Name
    public_key: Name  # This is Ed25519, in base64url.


class Credential(Struct):
    credential: str  # This is a JWT that binds the name to the key.
    origin: str  # This names the workspace in signed statements.


class Reported(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The process reports its own evaluation, when the arguments stay with it."""

    verdict: Verdict
    rule: Name
    reason: Annotated[str, Meta(max_length=MAX_REASON)]
    fingerprint: Name  # An approval is bound to this keyed digest of the unmasked arguments.
    amounts: dict[str, Decimal | None] = {}  # The key is each budget's counter.
    approvers: Annotated[int, Meta(ge=1, le=1_000_000)] = 1
    expires: Annotated[float, Meta(gt=0)] = DEFAULT_EXPIRY
    history: History | None = None  # The process read this. If it has changed, the server answers `outdated`.
    holds: Annotated[tuple[Hold, ...], Meta(max_length=1000)] = ()  # These replace `approvers`.
    coverage: Coverage | None = None  # Its digest is keyed, like `fingerprint`.


class DecisionRequest(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """This is an enforced action, or with `target` a hand-off."""

    id: RecordId  # It holds the time, and makes a repeat harmless.
    agent: Name
    action: Name
    session: Name
    chain: Name
    content: Raw  # This is a `Content`, as the bytes whose digest is signed.
    step: Annotated[int, Meta(ge=1, lt=1 << 53)] = 1
    target: Name | None = None
    user: Name | None = None
    # These are the hand-offs above it, outermost first.
    hops: Annotated[tuple[RecordId, ...], Meta(max_length=1000)] = ()
    arguments: dict[str, Any] | None = None  # These are unmasked, if those in `content` are masked.
    nonce: str | None = None  # This is not kept, so the request's digest tells nothing of `arguments`.
    facts: dict[str, Any] = {}
    charter_version: int | None = None  # The facts are for this version.
    held: Name | None = None  # This is the escalation that this call has waited on.
    reported: Reported | None = None
    pin: Pin | None = None
    trace_id: Name | None = None
    binding: Name | None = None  # An approval is spent only where this is equal. By default it is the session.
    resource: Name | None = None  # A standing approval holds only where this is equal. By default it is `binding`.
    context: dict[str, Any] = {}  # If the action is held, the approver sees this beside its arguments.
    linked_session: Name | None = None  # The action shares this session's history too.
    attributes: dict[str, Any] | None = None  # These are the user's, unmasked.


class DecisionResponse(Struct, omit_defaults=True):
    id: str
    verdict: Verdict
    rule: str
    reason: str
    escalation_id: str | None = None
    usage: str | None = None


class Batch(Struct, forbid_unknown_fields=True):
    """These are journal lines of one agent."""

    id: RecordId
    agent: Name
    lines: list[Line]


class SignedBatch(Struct, forbid_unknown_fields=True):
    batch: Raw
    signature: str  # This is as the header would have it, if the batch were a request of its own.


class Delivery(Struct, forbid_unknown_fields=True):
    batches: Annotated[list[SignedBatch], Meta(max_length=MAX_BATCHES)]


class Receipt(Struct):
    id: str  # The batch with this id is now committed.


class Watch(Struct, forbid_unknown_fields=True):
    """A watch is answered once the state differs from `revision`, or one of the escalations is no longer pending."""

    revision: int = -1
    charter_version: int = 0  # The text of this one is not sent again.
    escalations: Annotated[list[Name], Meta(max_length=100_000)] = []
    wait: Annotated[float, Meta(ge=0, le=MAX_WAIT)] = 0.0
    only_changes: bool = False  # The sessions that had ended by `revision` may be left out.


class Succession(Struct):
    public_key: str
    endorsement: str  # The key that it replaced signed this.


class WatchResponse(Struct):
    origin: str
    public_key: str  # This is the workspace's key.
    state: WorkspaceState | None = field(name="standing")  # This is None if it has not changed.
    charter_signature: str | None
    resolved: dict[str, EscalationStatus]
    successions: list[Succession] = []  # These come with the state, oldest first.


class Scopes(Struct, forbid_unknown_fields=True):
    session: Name
    chain: Name = ""
    linked_session: Name | None = None


class HandoffQuery(Struct, forbid_unknown_fields=True):
    id: Name


class Identity(Struct):
    workspace: str
    key: ApiKey
    time: float  # This is the server's clock.


class DeviceRequest(Struct):
    hostname: Annotated[str, Meta(max_length=255)] = ""
    role: Role = "agent"


class DeviceCode(Struct):
    device_code: str
    user_code: str
    verification_url: str
    interval: int
    expires_in: int


class DevicePoll(Struct):
    device_code: Name


class DeviceAnswer(Struct, omit_defaults=True):
    status: Literal["pending", "approved", "denied", "expired"]
    workspace: str | None = None
    api_key: str | None = None
    cli_key: str | None = None  # This is for a role above agent.
