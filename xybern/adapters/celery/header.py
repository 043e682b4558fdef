"""The message header that takes a chain through the broker. It never holds the person's request."""

import msgspec

from xybern.gate.context import Chain, Origin, Scope, Session
from xybern.model.names import agent_key
from xybern.model.request import Hop
from xybern.values.form import clean_text

NAME = "xybern"


class _Carried(msgspec.Struct, omit_defaults=True):
    chain: str
    step: int
    agent: str | None = None
    hops: tuple[Hop, ...] = ()
    user: str | None = None


_DECODER = msgspec.json.Decoder(_Carried)


def written(scope: Scope) -> str | None:
    """Sets a step aside for the task, since whoever queued it goes on counting."""
    if scope.chain is None:
        return None
    session = scope.vouched().session
    agent, user = scope.agent and clean_text(scope.agent), session.user if session else None
    return msgspec.json.encode(_Carried(scope.chain.id, next(scope.chain.steps), agent, scope.hops, user)).decode()


def scope_in_worker(header: str | None, task_id: str) -> Scope:
    """Raises if the header is damaged."""
    if header is None:
        return Scope(session=session_of(task_id), chain=Chain())
    carried = _DECODER.decode(header)
    chain = Chain.continued(None, carried.chain, carried.step - 1)
    chain.first_handed = {(agent_key(hop.source), agent_key(hop.target)): hop.since for hop in carried.hops}
    return Scope(carried.agent, carried.hops, session_of(task_id, carried.user), chain)


def session_of(task_id: str, user: str | None = None) -> Session:
    return Session(clean_text(str(task_id)), Origin.REQUEST, user)
