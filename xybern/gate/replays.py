"""A durable workflow runs its code again from its history. Each call is decided only the first time."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Protocol, TypeVar

from msgspec.structs import replace

from xybern.exceptions import ApprovalRejected, PolicyBlocked, PolicyEscalated, SessionTerminated, XybernUnavailable
from xybern.gate.context import SCOPE, Chain, within
from xybern.model.decided import Decided, entry_of
from xybern.model.evaluation import Evaluation
from xybern.model.record import sha256
from xybern.model.request import NO_CONTEXT, Request
from xybern.util.steps import Steps, at_once, drive

T = TypeVar("T")

_CHAIN = "chn_wf"
_ALLOWED = Evaluation("allow", "", "It was allowed when the workflow first reached it")
_REFUSALS = (SessionTerminated, PolicyEscalated, ApprovalRejected, XybernUnavailable, PolicyBlocked)


class Engine(Protocol):
    """An adapter provides this for one run of a workflow."""

    def is_replaying(self) -> bool: ...

    def now(self) -> float:
        """Give the workflow's own time, which is the same in each replay."""

    def mark(self, name: str) -> bool:
        """Put a mark in the history. In a replay, only say whether it was put there."""

    def unrestricted(self) -> AbstractContextManager[object]:
        """Lift the rules for workflow code, so that the gate can use files and the network."""


class Workflow:
    """This numbers the calls of one run, so that each replay gives them the ids that they were recorded under."""

    def __init__(self, engine: Engine, run: str) -> None:
        self.engine, self._run = engine, run
        self._calls = self._ids = 0

    def admit(self, steps: Steps[T]) -> Steps[T]:
        """Take a call's steps at once, since the workflow's event loop can wait for nothing of ours."""
        self._calls, self._ids, scope = self._calls + 1, 0, SCOPE.get()
        chain = scope.chain or Chain()
        if not chain.id.startswith(_CHAIN):  # A grant is counted by chain, so a replay must be in the same one.
            chain.id = self.next_id(_CHAIN)
        with self.engine.unrestricted(), within(replace(scope, chain=chain)):
            return at_once(drive(steps))

    def next_id(self, prefix: str) -> str:
        """Like `record_id`, it sorts by time."""
        self._ids += 1
        digest = sha256(f"{self._run} {self._calls} {self._ids}".encode())
        return f"{prefix}_{int(self.engine.now() * 1e6):014x}{digest[:12]}"

    def note(self, refusal: PolicyBlocked) -> None:
        self.engine.mark(next(name for kind, name in self._marks() if isinstance(refusal, kind)))

    def replayed(self, request: Request) -> Decided:
        """Give the verdict that the history has for this call, and record nothing."""
        for kind, name in self._marks():
            if self.engine.mark(name):
                raise kind(request.action, "It was refused when the workflow first reached it")
        return Decided(request, NO_CONTEXT, _ALLOWED, entry_of(request, _ALLOWED))

    def _marks(self) -> Iterator[tuple[type[PolicyBlocked], str]]:
        return ((kind, f"xybern-{self._calls}-{kind.__name__}") for kind in _REFUSALS)


WORKFLOW: ContextVar[Workflow | None] = ContextVar("xybern_workflow", default=None)


def is_replaying() -> bool:
    return (workflow := WORKFLOW.get()) is not None and workflow.engine.is_replaying()
