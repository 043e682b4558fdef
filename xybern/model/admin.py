"""The admin API is the workspace as people see it, whether it is embedded or on a server."""

from datetime import datetime
from typing import Annotated, Any, Literal, Protocol

from msgspec import Meta, Struct, json

from xybern.decision import Decision
from xybern.exceptions import XybernError
from xybern.model.access import ApiKey, Member, NewKey, Role
from xybern.model.agents import Agent, Process
from xybern.model.approvers import Requirement
from xybern.model.coverage import value_at
from xybern.model.decision_point import EscalationStatus
from xybern.model.evaluation import Mode, Verdict
from xybern.model.evidence import ExportPage, LedgerHead, Verification
from xybern.model.replay import Draft, Replay

Position = Annotated[int, Meta(ge=0, lt=1 << 53)]
Lasts = Literal["session"] | float  # A standing approval lasts for its call's session, or for so many seconds.
StopKind = Literal["session", "agent"]


class NotFound(XybernError):
    """The workspace has no such thing."""


class Conflict(XybernError):
    """The change no longer applies: someone else got there first, or it has expired."""


class Answer(Struct):
    by: str
    approved: bool
    reason: str | None
    time: datetime


class Escalation(Struct):
    """An escalation is an action that is held for a person."""

    id: str
    status: EscalationStatus
    agent: str
    action: str
    target: str | None
    arguments: dict[str, Any] | None  # These are masked, or None if the workspace was not given them.
    rule: str
    reason: str
    on_behalf_of: str | None
    user: str | None
    prompt: str | None
    session: str | None
    chain: str | None
    decision_id: str
    created: datetime
    expires: datetime
    approvers: int
    answers: list[Answer]
    context: dict[str, Any] = {}  # The approval is also bound to this folder, server or object.
    requirement: Requirement = Requirement()
    covers: list[str] | None = None  # A standing approval fixes these arguments, or all if empty. None allows none.
    standing_id: str | None = None  # This standing approval answered it.
    sessions: int = 1  # So many have made this same call.
    origins: list[str] = []  # Each sentence says where one of its values came from.

    @property
    def subject(self) -> str:
        what = self.action if self.target is None else f"hand-off to {self.target}"
        return f"{what}, by {self.agent}" + (f" for {self.on_behalf_of}" if self.on_behalf_of else "")

    @property
    def coverage(self) -> str:
        """Say in plain words which calls a standing approval of this one covers."""
        user = f"for the user {self.user}" if self.user else "with no user named"
        if not self.covers:
            same = "with exactly these arguments"
        else:
            same = f"with the same {' and '.join(map(self._shown, self.covers))}, whatever its other arguments are"
        return f"{self.subject}, {user}, {same}, and only in the same folder, on the same server and objects"

    def _shown(self, path: str) -> str:
        return path if self.arguments is None else f"{path} ({_on_one_line(value_at(self.arguments, path))})"

    def described(self) -> list[str]:
        """Give lines for a terminal. Nothing is cut short, since the end of an argument can matter most."""
        rows = {
            "arguments": "cannot be shown (redacted or erased)"
            if self.arguments is None
            else _on_one_line(self.arguments),
            "context": _on_one_line(self.context) if self.context else None,
            "reason": f"{self.reason} ({self.rule})",
            "request": self.prompt,
            "user": self.user,
            "session": self.session,
            "waiting": f"{self.sessions} sessions, of which one approval releases one" if self.sessions > 1 else None,
            "needs": str(self.requirement) if self.requirement.groups else None,
            "approvals": f"{len(self.answers)} of {self.approvers}" if self.approvers > 1 else None,
            "expires": f"{self.expires.astimezone():%Y-%m-%d %H:%M}",
        }
        shown = list(rows.items())
        shown[3:3] = [("origin", origin) for origin in self.origins]
        return [f"{self.id}  {self.subject}", *(f"  {name:<10} {text}" for name, text in shown if text)]


class StandingApproval(Struct):
    id: str
    escalation: Escalation  # It was given for this call, whose `coverage` says what else it covers.
    by: str
    session: str | None  # With None it covers every session.
    created: datetime
    expires: datetime
    uses: int
    in_force: bool


class CallKind(Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    """Held calls are alike if these are equal."""

    agent: str
    action: str
    target: str | None
    rule: str


class Waiting(Struct, frozen=True, gc=False):
    """This is as much of a pending call as an inbox needs to sort it."""

    id: str
    kind: CallKind
    user: str | None  # It is in the form that names are compared in.
    is_yours: bool  # An approval by whoever is asking would count.


def _on_one_line(value: object) -> str:
    return json.format(json.encode(value), indent=0).decode()


class CharterVersion(Struct):
    version: int
    applied: datetime
    by: str
    note: str | None
    sha256: str


class ShadowCharter(Struct):
    text: str
    since: str  # Records with later ids were made beside it.


class Status(Struct):
    workspace: str
    mode: Mode
    charter: CharterVersion | None
    agents: int
    records: int
    pending: int
    processes: list[Process]
    edge: bool


class LogQuery(Struct, frozen=True, omit_defaults=True):
    """This says which decisions to list. Ids sort by time, so `after` and `before` page through them."""

    agent: str | None = None
    action: str | None = None
    verdict: Verdict | None = None
    chain: str | None = None
    session: str | None = None
    after: str | None = None
    before: str | None = None
    newest_first: bool = False
    limit: Annotated[int, Meta(ge=0)] = 1000
    sender: str | None = None


class Tail(Struct):
    """These are decisions in the order that they reached the ledger, and the position to go on from."""

    decisions: list[Decision]
    position: int


class AdminApi(Protocol):
    def status(self) -> Status: ...

    def set_mode(self, mode: Mode) -> None: ...

    def set_edge(self, allowed: bool) -> None:
        """Set whether processes may evaluate requests themselves, as `decide="edge"` and `redact` have them do."""

    def agents(self) -> list[Agent]: ...

    def log(self, query: LogQuery) -> list[Decision]: ...

    def tail(self, query: LogQuery, position: Position | None) -> Tail:
        """Give what has arrived since `position`; with None, nothing but the current position."""

    def pending(self, mine: bool = False) -> list[Escalation]:
        """Give the held calls, oldest first. With `mine`, give only those for which your approval would count."""

    def escalation(self, id: str) -> Escalation: ...

    def answer(self, id: str, approved: bool, reason: str | None, lasts: Lasts | None = None) -> Escalation:
        """With `lasts`, give a standing approval."""

    def standing_approvals(self) -> list[StandingApproval]: ...

    def withdraw(self, id: str, reason: str | None) -> Escalation:
        """Take back a standing approval, or a call's approvals if they have not been spent."""

    def kill(self, session: str, reason: str | None) -> None: ...

    def revoke(self, agent: str, reason: str | None) -> None: ...

    def restore(self, name: str, kind: StopKind | None = None) -> None:
        """Undo the revocation of an agent, or the end of a session. A name that is both needs its `kind`."""

    def charter_text(self, version: int | None) -> str:
        """Give the text of one version; with None, of the one in force."""

    def charter_history(self) -> list[CharterVersion]: ...

    def apply_charter(self, text: str, note: str | None) -> CharterVersion: ...

    def learn(self, after: str | None) -> Draft:
        """Draft a Charter from the ledger, or from the records after `after`. This may take seconds."""

    def replay(self, text: str, after: str | None) -> Replay:
        """Say what this Charter would have changed among those records. This may take seconds."""

    def shadow_charter(self) -> ShadowCharter: ...

    def set_shadow(self, text: str | None) -> None:
        """Have processes judge their calls by this Charter too. With None, they stop."""

    def shadow_differences(self, after: str | None) -> Replay:
        """Say what the shadow Charter would have changed since it was applied. This may take seconds."""

    def promote_shadow(self, since: str, note: str | None) -> CharterVersion:
        """Put the shadow Charter in force, if it is still the one that `since` names."""

    def ledger_head(self) -> LedgerHead: ...

    def export_page(self, start: Position, size: Position) -> ExportPage:
        """Give lines from `start` on, of an export of the first `size` records."""

    def receipt(self, id: str, checkpoint: str | None) -> str:
        """Give a record, proved against that checkpoint, or else the latest."""

    def consistency(self, earlier_size: Position, size: Position) -> list[bytes]:
        """Give the proof that the ledger only grew between those sizes."""

    def verify_ledger(self) -> Verification:
        """Check every record, and what is shown of it, against the latest checkpoint. May take seconds."""

    def erase(self, id: str) -> list[str]:
        """Erase a decision's arguments and prompt, and give the records that held them. A held call has several."""

    def retain(self, seconds: float | None) -> None:
        """Set how long arguments and prompts are kept; with None, for ever."""

    def rotate_agent(self, agent: str) -> int:
        """Retire an agent's keys, and count them. Each of its machines makes a new one."""

    def keys(self) -> list[ApiKey]: ...

    def create_key(self, role: Role, name: str | None, agents: list[str] | None, seconds: float | None) -> NewKey: ...

    def revoke_key(self, id: str) -> None: ...

    def people(self) -> list[Member]: ...

    def invite(self, role: Role) -> str:
        """Give the path, on the server, of a link that lets one person join."""

    def add_person(self, email: str, role: Role) -> None:
        """Let whoever the identity provider has verified at this address sign in."""

    def set_groups(self, name: str, groups: list[str]) -> None:
        """Replace the groups that admins have given this person. Those from single sign-on stay."""

    def reset_password(self, name: str) -> str:
        """Give the path, on the server, of a link with which this person chooses a new password."""

    def remove_person(self, name: str) -> None: ...
