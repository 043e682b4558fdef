"""A message sent with the A2A SDK is a hand-off, and a governed receiver goes on in the sender's chain.

The request's metadata names the hand-off. A receiver that enforces believes only the workspace's record of it.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from xybern.adapters import Adapter, AgentRun, Guard
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded
from xybern.adapters.toolkit.runs import SCOPE, Scope, text_of

_KEY = "xybern"
# These modules stand in for a remote agent, so their framework's adapter has already decided the hand-off.
_STAND_INS = ("strands.agent.a2a_agent", "google.adk.a2a.", "google.adk.agents.", "agent_framework_a2a", "ag2.a2a.")


def _read_send(transport: Any, /, request: Any, **_: Any) -> AgentRun | None:
    if not hasattr(transport, "agent_card"):  # It only passes the request on to another transport.
        return None
    scope, name = SCOPE.get(), getattr(transport.agent_card, "name", None) or getattr(transport, "url", "a2a")
    if scope.active_call is not None and scope.active_call.call.target is not None:
        name, scope = None, replace(scope, hops=scope.member(scope.active_call.call.target).hops)
    elif scope.active_call is None and scope.hops and _sender().startswith(_STAND_INS):
        name = None
    return AgentRun(name, partial(_text, request.message), begin=partial(_mark, request), scope=scope, is_remote=True)


def _sender() -> str:
    """Name the nearest module on the stack that is neither the SDK's nor ours."""
    frame: Any = sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith(("xybern.", "a2a.")):
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def _text(message: Any) -> str | None:
    return text_of([getattr(part, "root", part) for part in message.parts])


def _mark(request: Any, scope: Scope) -> None:
    """The receiver may be anybody's, so it is not told who the user is."""
    mark = {_KEY: replace(scope.carried(), user=None, visitor=None, attributes=None).written()} if scope.hops else {}
    if not isinstance(request.metadata, dict | None):  # From 1.0 it is a protobuf.
        request.metadata.fields.pop(_KEY, None)
        if mark:
            request.metadata.update(mark)
    elif mark or _KEY in (request.metadata or {}):
        request.metadata = {key: value for key, value in (request.metadata or {}).items() if key != _KEY} | mark


def _read_execute(executor: Any, /, *args: Any, **kwargs: Any) -> AgentRun | None:
    """A request with no mark comes from a person, or from a program that is not governed."""
    context = args[0] if args else kwargs["context"]
    if SCOPE.get().state is context or (mark := context.metadata.get(_KEY)) is None:
        return None
    return AgentRun(None, context.get_user_input, received=str(mark), begin=lambda _: context)


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio
    from types import SimpleNamespace

    from a2a.client.transports.base import ClientTransport

    async def send_message(transport: Any, request: Any) -> str:
        return body()

    members = {"agent_card": SimpleNamespace(name=name), "send_message": send_message}
    kind: Any = type("Canary", (ClientTransport,), dict.fromkeys(ClientTransport.__abstractmethods__) | members)
    request = SimpleNamespace(message=SimpleNamespace(parts=[]), metadata=None)
    asking = InterceptionPoint(lambda: AgentRun("doctor"))
    return guarded(lambda: asyncio.run(kind().send_message(request)), asking)()


_TRANSPORTS = "a2a.client.transports.base"
ADAPTER = Adapter(
    tested="a2a-sdk 0.3 to 1.4",
    hooks=[
        Guard(_TRANSPORTS, "ClientTransport.send_message", _read_send, "only"),
        Guard(_TRANSPORTS, "ClientTransport.send_message_streaming", _read_send, "only"),
        Guard("a2a.server.agent_execution.agent_executor", "AgentExecutor.execute", _read_execute, "only"),
    ],
    canary=_canary,
)
