"""Relaying a WebSocket. Its calls cannot be read, so it is carried only while the gateway observes."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import httpx2
from httpx2.websockets import AsyncWebSocketSession, HTTPXWSException, WebSocketDisconnect, WebSocketUpgradeError
from starlette.responses import Response
from starlette.websockets import WebSocket

from xybern.formats.values import MAX_BODY
from xybern.model_calls.hooks.sending import sending

NOT_GOVERNED = "Calls over WebSocket cannot be governed, so the gateway carries none while it enforces"

_POLICY_VIOLATION, _BROKEN = 1008, 1011
_NO_CODE = (1005, 1006)  # These say that a side gave no code, and may not be sent.

Enforces = Callable[[], Awaitable[bool]]


async def relay(program: WebSocket, url: httpx2.URL, headers: httpx2.Headers, enforces: Enforces) -> None:
    """Each has a client of its own, so that no caller gets another's cookies."""
    passed = [(name, value) for name, value in headers.multi_items() if not name.startswith("sec-websocket-")]
    client, offered = httpx2.AsyncClient(timeout=30), program.scope["subprotocols"] or None
    opening = client.websocket(url, headers=passed, subprotocols=offered, max_message_size_bytes=MAX_BODY)
    try:
        with sending():
            async with client, opening as upstream:
                await program.accept(upstream.subprotocol)
                sides = [_from_program(program, upstream), _from_upstream(upstream, program, enforces)]
                tasks = list(map(asyncio.create_task, sides))
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
    except WebSocketUpgradeError as refusal:
        await program.send_denial_response(Response(status_code=refusal.response.status_code))


async def _from_program(program: WebSocket, upstream: AsyncWebSocketSession) -> None:
    while (message := await program.receive())["type"] == "websocket.receive":
        with suppress(HTTPXWSException):  # The other direction tells the program why the upstream has gone.
            text = message.get("text")
            await (upstream.send_bytes(message["bytes"]) if text is None else upstream.send_text(text))
    await upstream.close(_sendable(message["code"]), message.get("reason"))


async def _from_upstream(upstream: AsyncWebSocketSession, program: WebSocket, enforces: Enforces) -> None:
    try:
        while True:
            data = getattr(await upstream.receive(), "data", b"")
            if await enforces():
                return await program.close(_POLICY_VIOLATION, NOT_GOVERNED)
            await (program.send_text(data) if isinstance(data, str) else program.send_bytes(bytes(data)))
    except WebSocketDisconnect as end:
        await program.close(_sendable(end.code), end.reason)
    except HTTPXWSException:
        await program.close(_BROKEN)


def _sendable(code: int) -> int:
    return 1000 if code in _NO_CODE else code
