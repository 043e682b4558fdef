"""The question: who wants to do what, for whom."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from xybern.model.access import ApiKey
from xybern.model.agents import Pin

Kind = Literal["action", "handoff"]


class Hop(Struct, frozen=True, gc=False):
    """One hand-off above an action."""

    id: str  # of the record that allowed it
    source: str
    target: str
    since: float  # when `source` first handed to `target` in this chain, so handing off again extends no grant


def merged(paths: Iterable[tuple[Hop, ...]]) -> tuple[Hop, ...]:
    """Work that several agents pass on together is under all of their grants."""
    return tuple({hop: None for path in paths for hop in path})


class History(Struct, frozen=True):
    """The marks that allowed actions have left so far (see `Match.marks`)."""

    session: frozenset[str] = frozenset()
    chain: frozenset[str] = frozenset()


class Trail(Struct, frozen=True):
    """Where a chain had got to, so that a paused run can go on under the same grants in another process."""

    chain: str
    steps: int
    prompt: str | None
    hops: dict[str, tuple[Hop, ...]]  # by the key of each agent that was handed work


class Binding(Struct, frozen=True):
    """What else must be the same for an approval of one call to be spent on another."""

    digest: str = ""  # It covers the context, and the conversation or else the request.
    context: dict[str, Any] = {}  # The approver is shown this, and it is masked.


class Request(Struct, omit_defaults=True):
    """A tool call, or with `target` a hand-off."""

    agent: str
    name: str
    arguments: dict[str, Any]  # whole and unmasked
    id: str = ""
    time: float = 0.0
    session: str = ""
    chain: str = ""
    step: int = 1
    user: str | None = None
    hops: tuple[Hop, ...] = ()  # outermost first
    target: str | None = None
    prompt: str | None = None  # the person's request that began the chain
    enforced: bool = True
    history: History | None = None  # None until it is looked up
    facts: dict[str, Any] | None = None  # what only the acting process can work out; None inside that process
    pin: Pin | None = None  # the tool's definition, for the workspace to compare with those that it trusts
    trace_id: str | None = None  # of the OpenTelemetry trace that it is part of
    context: Mapping[str, object] = {}  # as in `ToolCall`
    binding: Binding = Binding()  # worked out only for an enforced action that goes to the workspace
    held: str | None = None  # the escalation that it has waited on
    fingerprint: bytes | None = None  # of the held call that it stands for, where only masked arguments are left
    key: ApiKey | None = None  # that it came to a server with

    @property
    def kind(self) -> Kind:
        return "action" if self.target is None else "handoff"

    @property
    def on_behalf_of(self) -> str | None:
        return self.hops[-1].source if self.hops else None

    @property
    def own_session(self) -> str:
        """Its session, told apart from other parties' of the same id: a thread's id may well be "1"."""
        return f"{self.key.session_namespace if self.key else ''}\n{self.session}"

    @property
    def termination_scope(self) -> str:
        """Empty in an embedded workspace, where a session ends for everybody."""
        return self.key.termination_scope if self.key else ""
