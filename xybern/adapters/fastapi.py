"""In FastAPI, a refusal that escapes a route is a 403. Routes are not actions."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from xybern.adapters import Adapter, Function, Patch, ToolCall
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded
from xybern.exceptions import PolicyBlocked, PolicyEscalated, XybernUnavailable

_POLICY_VIOLATION, _TRY_AGAIN_LATER = 1008, 1013  # how a WebSocket is closed


async def _answering_refusals(app: Function, scope: dict[str, Any], receive: Any, send: Any) -> None:
    too_late = scope["type"] == "lifespan"

    async def watched_send(message: dict[str, Any]) -> None:
        nonlocal too_late
        too_late = too_late or message["type"].endswith(("response.start", "websocket.close"))
        await send(message)

    try:
        await app(scope, receive, watched_send)
    except Exception as error:
        refusal = PolicyBlocked.behind(error)
        if refusal is None or too_late:
            raise
        await _answer(refusal, scope, receive, send)


async def _answer(refusal: PolicyBlocked, scope: dict[str, Any], receive: Any, send: Any) -> None:
    from starlette.responses import JSONResponse

    undecided = isinstance(refusal, XybernUnavailable)
    # What went wrong inside is for the operator, who has it on stderr.
    body = {"detail": f"{refusal.action_type} could not be authorised just now" if undecided else str(refusal)}
    if scope["type"] == "websocket":
        reason = body["detail"].encode()[:123].decode(errors="ignore")  # all that a close frame holds
        code = _TRY_AGAIN_LATER if undecided else _POLICY_VIOLATION
        await send({"type": "websocket.close", "code": code, "reason": reason})
        return
    if isinstance(refusal, PolicyEscalated) and refusal.escalation_id:
        body["escalation_id"] = refusal.escalation_id
    await JSONResponse(body, 503 if undecided else 403)(scope, receive, send)


def _round_routes(call: Function) -> Function:
    """Outside the app's own handlers, which come first, and inside its middleware, which then sees a response."""

    @wraps(call)
    async def call_and_answer(middleware: Any, /, scope: dict[str, Any], receive: Any, send: Any) -> None:
        await _answering_refusals(partial(call, middleware), scope, receive, send)

    return call_and_answer


def _round_middleware(call: Function) -> Function:
    """This is for a refusal in the app's own middleware, before it can become a 500."""

    @wraps(call)
    async def call_and_answer(middleware: Any, /, scope: dict[str, Any], receive: Any, send: Any) -> None:
        answering = copy.copy(middleware)  # programs walk the stack by its `app` attributes, so it stays as it is
        answering.app = partial(_answering_refusals, middleware.app)
        await call(answering, scope, receive, send)

    return call_and_answer


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    from fastapi import FastAPI

    app, sent = FastAPI(), []
    app.get("/")(guarded(body, InterceptionPoint(lambda: ToolCall(name, {}))))

    async def send(message: dict[str, Any]) -> None:
        sent.append(message)

    request = {"type": "http", "method": "GET", "path": "/", "headers": [], "query_string": b""}
    asyncio.run(app(request, asyncio.Event().wait, send))
    return sent


ADAPTER = Adapter(
    tested="fastapi 0.110 to 0.170",
    hooks=[
        Patch("starlette.middleware.exceptions", "ExceptionMiddleware.__call__", _round_routes),
        Patch("starlette.middleware.errors", "ServerErrorMiddleware.__call__", _round_middleware),
    ],
    canary=_canary,
)
