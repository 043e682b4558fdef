"""Agents on a hub pass work as envelopes, which other tasks deliver. So the sender's scope is kept for the receiver."""

from functools import wraps
from typing import Any

from msgspec.structs import replace

from xybern.adapters import AgentRun, Function
from xybern.adapters.toolkit.calls import BoundedCache
from xybern.adapters.toolkit.runs import SCOPE, Scope, workflows

_sent = BoundedCache()  # by channel and sender: the scope that it last sent from, and the agents whose work that was


def noting_sender(send_envelope: Function) -> Function:
    @wraps(send_envelope)
    async def send(client: Any, envelope: Any) -> Any:
        scope, stage = SCOPE.get(), workflows.current()
        # The reply to a turn, or what a tool sends during one, or what the program sends in the agent's name.
        holders = stage.holders() if stage else [scope if scope.agent else Scope(client.agent.name)]
        _sent.put((envelope.channel_id, client.agent_id), (replace(scope, active_call=None, state=None), holders))
        return await send_envelope(client, envelope)

    return send


def read_delivery(envelope: Any, client: Any) -> AgentRun:
    """This is not the hand-off itself, since the agent takes a turn only if it is its own."""
    scope, holders = _sent.get((envelope.channel_id, envelope.sender_id), (None, ()))
    return AgentRun(None, scope=scope, conversation=envelope.channel_id, begin=lambda _: workflows.Stage(None, holders))
