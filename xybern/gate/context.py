"""Where a piece of code stands: in which session and chain, as which agent, under which hand-offs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field
from msgspec.structs import replace

from xybern.exceptions import PolicyBlocked, SessionTerminated
from xybern.model import forks
from xybern.model.action import Hop
from xybern.model.names import agent_key, chain_id, random_id
from xybern.values.form import clean_text

if TYPE_CHECKING:
    from xybern.gate.calls import ToolCall
    from xybern.gate.ruling import Ruling


class Origin(IntEnum):
    """What a session stands for. A later kind replaces an earlier one."""

    PROCESS = 0
    REQUEST = 1  # a web request or a queued task
    CONVERSATION = 2
    EXPLICIT = 3


class Session(Struct, frozen=True):
    id: str
    origin: Origin
    user: str | None = None


class Chain(Struct, eq=False):
    """Everything that one top-level request causes."""

    prompt: str | None = None
    id: str = field(default_factory=chain_id)
    steps: Iterator[int] = field(default_factory=partial(itertools.count, 1))
    first_handed: dict[tuple[str, str], float] = {}

    @classmethod
    def continued(cls, prompt: str | None, id: str, steps_taken: int) -> Chain:
        return cls(prompt, id, itertools.count(steps_taken + 1))


class Team:
    """The agents of one run, who pass control among themselves. A run started by a tool has a team of its own."""

    def __init__(self, parent: Team | None, depth: int) -> None:
        self.parent = parent
        self.depth = depth  # hops made outside this team, which none of its members can return through
        self.hops: dict[str, tuple[Hop, ...]] = {}  # under which each member was last handed control
        self.transfers: list[tuple[str, str, tuple[Hop, ...]]] = []  # authorised, but the target has yet to start
        self.ended: PolicyBlocked | None = None

    def end(self, refusal: SessionTerminated) -> None:
        self.ended = refusal
        if self.parent is not None:
            self.parent.end(refusal)


class Frame(Struct):
    """A tool call in progress."""

    call: ToolCall
    sites: list[object]  # the layers that it has passed; emptied when it ends
    rulings: tuple[Ruling, ...] = ()  # one, unless the call is skipped or only returns control


class Scope(Struct, frozen=True):
    agent: str | None = None
    hops: tuple[Hop, ...] = ()
    session: Session | None = None
    chain: Chain | None = None
    team: Team | None = None
    frame: Frame | None = None  # the tool call directly round this code
    state: Any = None  # whatever the adapter keeps for the run directly round this code

    def member(self, agent: str) -> Scope:
        """Where another agent of this team stands, for a framework that gives only its name."""
        return Scope(agent, self.team.hops.get(agent_key(agent), self.hops) if self.team else self.hops)

    def in_conversation(self, id: str | None) -> Scope:
        if id is None or (self.session is not None and self.session.origin >= Origin.CONVERSATION):
            return self
        return replace(
            self, session=Session(clean_text(id), Origin.CONVERSATION, self.session.user if self.session else None)
        )


OUTSIDE = Scope()
SCOPE: ContextVar[Scope] = ContextVar("xybern_scope", default=OUTSIDE)


def process_session() -> Session:
    return _process


@contextmanager
def within(scope: Scope) -> Iterator[None]:
    outer = SCOPE.get()
    SCOPE.set(scope)
    try:
        yield
    finally:
        SCOPE.set(outer)  # not reset(), which fails where a framework enters and leaves in different contexts


@contextmanager
def new_session(origin: Origin, prompt: str | None = None, user: str | None = None) -> Iterator[Session]:
    session = Session(random_id("ses"), origin, None if user is None else clean_text(str(user)))
    chain = Chain(None if prompt is None else clean_text(str(prompt)))
    with within(replace(SCOPE.get(), session=session, chain=chain)):
        yield session


def raise_if_ended(scope: Scope | None = None) -> None:
    """End a run whose framework swallowed the refusal that should have ended it."""
    team = (scope or SCOPE.get()).team
    if team is not None and team.ended is not None:
        raise team.ended


def _new_process() -> None:
    global _process
    _process = Session(random_id("proc"), Origin.PROCESS)


_process: Session
_new_process()
forks.in_child(_new_process)
