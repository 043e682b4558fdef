"""A scope says in which session and chain some code runs, as which agent, and under which hand-offs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from functools import partial
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from xybern.charter.conversation.store import Transcript
from xybern.exceptions import PolicyBlocked, SessionTerminated
from xybern.gate.blocks import Block, Daemon, WebRequest
from xybern.model.decided import Decided
from xybern.model.inputs import MAX_ATTRIBUTES
from xybern.model.names import agent_key, chain_id, random_id
from xybern.model.request import ChainState, Hop, merged
from xybern.util import forks
from xybern.values.form import clean_text, snapshot


class Origin(IntEnum):
    """This says what a session stands for. A later kind replaces an earlier one."""

    PROCESS = 0
    REQUEST = 1  # It is a web request or a queued task.
    BLOCK = 2  # It is `xybern.session()` with no id.
    CONVERSATION = 3  # It is a framework's own conversation.
    EXPLICIT = 4  # It is `xybern.session(id=...)`.


class Session(Struct, frozen=True):
    id: str
    origin: Origin
    user: str | None = None
    block: Block | None = None  # This holds it open, if anything in this process does.
    daemon: Daemon | None = None  # This is set where a thread that may be a shared worker has inherited it.
    linked: str | None = None  # It shares this other session's history.
    is_generated: bool = False  # A framework made its id up for one run.
    attributes: dict[str, Any] | None = None  # The program gave these for its user, and they are lost together.

    @property
    def principal(self) -> object:
        """Say who its calls are for, or give None. One name with other attributes is another principal."""
        return None if self.user is None and not self.attributes else (self.user, self.attributes)

    @property
    def is_conversation(self) -> bool:
        return self.origin >= Origin.CONVERSATION

    @property
    def request(self) -> WebRequest | None:
        """Give the web request that it is part of."""
        if self.block is None or isinstance(self.block, WebRequest):
            return self.block
        return self.block.request

    @property
    def visitor(self) -> str | None:
        """Tell people apart where there is no user, by the user that their work had or by their web request."""
        if self.block is not None and self.block.user is not None:
            return f"user {self.block.user}"
        return None if self.request is None else self.request.visitor


class Chain(Struct, eq=False):
    """A chain is everything that one top-level request causes."""

    prompt: str | None = None
    id: str = field(default_factory=chain_id)
    steps: Iterator[int] = field(default_factory=partial(itertools.count, 1))
    first_handed: dict[tuple[str, str], float] = {}
    conversations: dict[str, Transcript] = {}  # It keeps those that it is part of in memory.
    unrecorded: tuple[str, ...] = ()  # The person has said these since its latest step.
    has_gap: bool = False  # The conversation has yet to hear that some of its results are missing.
    is_prompt_given: bool = False  # The program has said what the person's words are, so adapters add none.
    is_anonymous: bool = False
    is_restored: bool = False  # The framework's messages have been read in this turn.

    def take_unrecorded(self, step: int) -> str | None:
        """Give what this step's record is to keep of the person's words."""
        said, self.unrecorded = self.unrecorded, ()
        if step == 1 and self.prompt is not None and self.prompt not in said:
            said = (self.prompt, *said)
        return "\n\n".join(said) or None

    @classmethod
    def restored(cls, state: ChainState) -> Chain:
        hops = reversed(merged(state.hops.values()))  # Of two hops between the same agents, the first counts.
        since = {(agent_key(hop.source), agent_key(hop.target)): hop.since for hop in hops}
        since |= {(source, target): time for source, target, time in state.first_handed}
        return cls(state.prompt, state.chain, itertools.count(state.steps + 1), since, has_gap=True)

    def state(self, hops: dict[str, tuple[Hop, ...]]) -> ChainState:
        """This sets a step aside for whoever goes on with it. It leaves out the prompt, since others store it."""
        since = [(*pair, time) for pair, time in self.first_handed.items()]
        return ChainState(self.id, next(self.steps) - 1, None, hops, since)


class Team:
    """A team's agents pass control among themselves in one run. A run that a tool starts has its own team."""

    def __init__(self, parent: Team | None, depth: int) -> None:
        self.parent = parent
        self.depth = depth  # No member can return through this many outer hops.
        self.hops: dict[str, tuple[Hop, ...]] = {}  # Each member was last handed control under these.
        self.transfers: list[tuple[str, str, tuple[Hop, ...]]] = []  # These are authorised, but not yet started.
        self.ended: PolicyBlocked | None = None

    def end(self, refusal: SessionTerminated) -> None:
        self.ended = refusal
        if self.parent is not None:
            self.parent.end(refusal)


class ActiveCall(Struct):
    """This is a tool call in progress."""

    call: Any  # This is the `ToolCall`, which can itself hold a scope.
    points: list[object]  # It has passed these interception points. The list is emptied when it ends.
    decided: tuple[Decided, ...] = ()  # There is one, unless the call is skipped or only returns control.
    kept: dict[str, Any] | None = None  # These are copies of its arguments, from before its first wait.


class Scope(Struct, frozen=True):
    agent: str | None = None
    hops: tuple[Hop, ...] = ()
    session: Session | None = None
    chain: Chain | None = None
    team: Team | None = None
    active_call: ActiveCall | None = None  # This is the tool call directly round this code.
    state: Any = None  # This is whatever the adapter keeps for the run directly round this code.

    @classmethod
    def restored(cls, state: ChainState) -> Scope:
        """This has the chain and team that a paused run goes on with."""
        team = Team(None, 0)
        team.hops.update(state.hops)
        return cls(chain=Chain.restored(state), team=team)

    def carried(self) -> ChainState:
        """This is what another process needs to do work for this code. See `carried_on`."""
        session, agent = self.vouched().session or _process, self.agent and clean_text(self.agent)
        state = (self.chain or Chain()).state({agent_key(agent or ""): self.hops})
        return replace(state, agent=agent, user=session.user, visitor=session.visitor, attributes=session.attributes)

    def member(self, agent: str) -> Scope:
        """Give the scope of another agent of this team, for a framework that gives only its name."""
        return Scope(agent, self.team.hops.get(agent_key(agent), self.hops) if self.team else self.hops)

    def in_conversation(self, id: str | None, is_generated: bool = False) -> Scope:
        """Data can pass between the runs in one `session()` block, so a conversation there shares its history."""
        session = self.session or _process
        if id is None or session.is_conversation or session.linked is not None:
            return self
        block = session.id if session.origin is Origin.BLOCK else None
        if block is not None and is_generated:
            return replace(self, session=replace(session, linked=clean_text(id)))
        named = replace(session, id=clean_text(id), origin=Origin.CONVERSATION, linked=block, is_generated=is_generated)
        return replace(self, session=named)

    def vouched(self) -> Scope:
        """Give the scope for a call made now, which has a user only while the session's block still applies."""
        session = self.session
        if session is None or session.block is None:
            return self
        if not session.block.holds_for_user():
            in_own_run = self.team is not None and (self.active_call is None or self.active_call.points)
            return replace(self.anonymous(), chain=self.chain) if in_own_run else self.anonymous()
        if session.daemon is None:
            return self
        if session.daemon.may_act_for_another(session.principal):
            return self.anonymous()
        return replace(self, session=replace(session, daemon=None))

    def detached(self) -> Scope:
        """Give a scope that keeps its user after the block ends, for one request that is carried out later."""
        scope = self.vouched()
        session = scope.session
        if session is None or session.principal is None:
            return scope
        block = Block(session.user, session.request, attributes=session.attributes)
        return replace(scope, session=replace(session, block=block))

    def for_user(self, user: str | None, visitor: str | None = None) -> Scope:
        """Give a scope for one job of a user whom a server has named, unless the program has named one itself."""
        session = self.vouched().session or Session(random_id("req"), Origin.REQUEST)
        if session.user is not None:
            return self.detached()
        user = user and clean_text(str(user))
        block = Block(user, WebRequest(f"{session.visitor} {visitor}"))
        return replace(self, session=replace(session, user=user, block=block, daemon=None))

    def anonymous(self) -> Scope:
        """Drop the user and prompt, which may permit a call. History, budgets, kills and grants still apply."""
        chain = self.chain and replace(self.chain, prompt=None, is_anonymous=True)
        session = self.session and replace(self.session, user=None, attributes=None, daemon=None)
        return replace(self, session=session, chain=chain)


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
        SCOPE.set(outer)  # reset() fails where a framework enters and leaves in different contexts.


@contextmanager
def carried_on(state: ChainState, session: Session | None) -> Iterator[None]:
    """This does work that another process has sent, in its chain, under its grants and for its user."""
    block = Block(state.user, WebRequest(state.visitor), attributes=state.attributes)
    session = session and replace(session, user=state.user, attributes=state.attributes, block=block)
    with block, within(Scope(state.agent, state.agent_hops, session, Chain.restored(state))):
        yield


@contextmanager
def new_session(
    prompt: str | None = None,
    user: str | None = None,
    id: str | None = None,
    attributes: Mapping[str, object] | None = None,
) -> Iterator[Session]:
    """Open a session, which takes any user or conversation that it does not name from the enclosing one."""
    scope = SCOPE.get().vouched()
    outer = scope.session or _process
    name = outer.user if user is None else clean_text(str(user))
    inherited = outer.attributes if name == outer.user and attributes is None else None
    given = _checked_attributes(attributes) if attributes else inherited
    borrows = (user is None and name is not None) or inherited
    block = Block(name, outer.request, outer.block if borrows else None, given)
    if id is not None:
        session = Session(_checked_id(id), Origin.EXPLICIT, name, block)
    elif _goes_on(outer, name):
        session = replace(outer, user=name, block=block, daemon=None)
    elif outer.origin is Origin.REQUEST and isinstance(outer.block, WebRequest) and outer.block.is_for(name):
        session = Session(outer.id, Origin.BLOCK, name, block)
    else:
        session = Session(random_id("ses"), Origin.BLOCK, name, block)
    chain = Chain(None if prompt is None else clean_text(str(prompt)), is_prompt_given=prompt is not None)
    session = replace(session, attributes=given)
    with block, within(replace(scope, session=session, chain=chain)):
        yield session


def _checked_attributes(attributes: Mapping[str, object]) -> dict[str, Any]:
    """They are copied, so that what the program changes later does not change who is asking."""
    if not isinstance(attributes, Mapping):
        raise TypeError(f"A session's attributes are a mapping of names to values, not {type(attributes).__name__}.")
    copied, encoded = snapshot(dict(attributes))
    if len(encoded) > MAX_ATTRIBUTES:
        raise ValueError(f"A session's attributes are over the limit of {MAX_ATTRIBUTES:,} bytes.")
    return copied


def _checked_id(id: object) -> str:
    if not (text := clean_text(str(id))).strip():
        raise ValueError("A session's id is empty. Everyone who gave that id would share one conversation.")
    return text


def _goes_on(outer: Session, user: str | None) -> bool:
    """A worker that names the user of each job is not in the conversation that happened to start it."""
    if not outer.is_conversation or outer.block is None:
        return outer.is_conversation
    if outer.block.user is None:
        return outer.block.is_open()
    return outer.block.user == user or outer.block.opened_here()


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
