"""The decision point is the workspace as the gate sees it, whether it is embedded or on a server."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from xybern.exceptions import XybernError
from xybern.model.agents import Process
from xybern.model.decided import Decided
from xybern.model.evaluation import BuiltIn, Evaluation, Mode, refusal
from xybern.model.key_limit import KeyLimit
from xybern.model.names import agent_key
from xybern.model.record import Line
from xybern.model.request import ChainState, Context, History, Request

if TYPE_CHECKING:
    from concurrent.futures import Future

EscalationStatus = Literal["pending", "approved", "rejected", "spent", "expired", "cancelled"]


class Outdated(XybernError):
    """What a request was evaluated on has changed since. Nothing was committed, and it must be evaluated again."""


class WorkspaceState(Struct, frozen=True):
    """This is what holds for every action until an administrator changes it."""

    revision: int = 0
    mode: Mode = "observe"
    charter: str | None = None  # This is the text of the applied Charter.
    charter_version: int = 0
    killed: dict[str, str] = {}  # This maps each ended session to the reason.
    revoked: dict[str, str] = {}  # This maps each revoked agent's key to the reason.
    edge: bool = True  # The server lets processes evaluate requests themselves.
    confirmed: bool = True  # This is false unless the process has heard from its server lately.
    killed_only_for: dict[str, dict[str, str]] = {}  # This maps session, then scope ("" is all), to a reason.
    since: int | None = None  # Sessions that had ended by this revision are left out.
    key_limit: KeyLimit | None = None  # This limits the process that receives the state.
    shadow: str | None = None  # This is the text of the shadow Charter.
    shadow_since: str = ""  # Records with later ids were made beside it.

    @property
    def has_stops(self) -> bool:
        return bool(self.killed or self.revoked or self.key_limit)

    def why_killed(self, session: str, termination_scope: str) -> str | None:
        only_for = self.killed_only_for.get(session)
        return self.killed.get(session) if only_for is None else only_for.get("", only_for.get(termination_scope))

    def seen_by(self, termination_scope: str) -> WorkspaceState:
        """Leave out the sessions that were ended only for others."""
        killed = {
            session: why
            for session in [*self.killed]
            if (why := self.why_killed(session, termination_scope)) is not None
        }
        return replace(self, killed=killed, killed_only_for={})

    def merged_into(self, earlier: WorkspaceState) -> WorkspaceState:
        """Give the whole state, by adding this one's sessions to those of `earlier`, which is changed."""
        if self.since is None:
            return self
        earlier.killed_only_for.update(self.killed_only_for)  # This comes first, or a session would seem ended for all.
        earlier.killed.update(self.killed)
        return replace(self, killed=earlier.killed, killed_only_for=earlier.killed_only_for, since=None)

    def with_earlier(self, earlier: WorkspaceState) -> WorkspaceState:
        """Give the whole state, and leave `earlier` as it is."""
        if self.since is None:
            return self
        killed = ChainMap(self.killed, earlier.killed)
        only_for = ChainMap(self.killed_only_for, earlier.killed_only_for)
        return replace(self, killed=killed, killed_only_for=only_for, since=None)

    def stop(self, request: Request) -> Evaluation | None:
        """Refuse the request if its session is killed, an agent in it is revoked, or the key may not act for it."""
        if (
            request.session in self.killed
            and (why := self.why_killed(request.session, request.termination_scope)) is not None
        ):
            return refusal(BuiltIn.KILLED, why, "terminate")
        if self.revoked:
            for name in (request.agent, request.target, *(hop.source for hop in request.hops)):
                if name is not None and agent_key(name) in self.revoked:
                    return refusal(BuiltIn.REVOKED, self.revoked[agent_key(name)], "terminate")
        if self.key_limit is not None:
            for name in (request.agent, *(hop.target for hop in request.hops[-1:])):
                if objection := self.key_limit.objection(name):
                    return refusal(BuiltIn.UNAVAILABLE, objection)
        return None


class DecisionPoint(Protocol):
    def state(self) -> WorkspaceState:
        """Give the state without waiting, since the caller's thread asks several times a second."""

    def sync(self) -> None:
        """Try to confirm the state. This may block."""

    def trail(self, session: str) -> ChainState | None:
        """Give the latest chain of a session. This may block."""

    def handed(self, handoff: str) -> ChainState | None:
        """Give the state that the target of this hand-off goes on with, if it was allowed. This may block."""

    def history(self, request: Request) -> History | None:
        """Give the marks on the request's session and chain, if they can be known here. This may block."""

    def commit(self, request: Request, context: Context, evaluation: Evaluation) -> Decided:
        """Consult and change shared state, and record the decision, all at once. It may block, or raise `Outdated`."""

    def watch(self, escalation_id: str) -> Future[EscalationStatus]:
        """Give a future that resolves once the escalation is no longer pending. Cancel it to stop watching."""

    def ingest(self, lines: Sequence[Line]) -> None:
        """Take lines from the journal, each once however often it is offered. May block."""

    def catch_up(self) -> None:
        """Take in all that this machine's processes have put in the journal so far. May block."""

    def announce(self, process: Process) -> None:
        """Say that this process is alive. May block."""
