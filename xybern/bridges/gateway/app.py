"""Forwarding one HTTP request to its upstream. Headers pass through, and are neither kept nor logged."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import unquote

import httpx2
from msgspec.structs import replace
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from xybern.bridges.gateway import websockets
from xybern.bridges.http import NOT_PASSED, is_from_this_machine
from xybern.exceptions import PolicyBlocked
from xybern.formats import may_be_model_call
from xybern.formats.values import MAX_BODY
from xybern.gate.context import Origin, Session, process_session, within
from xybern.gate.context import Scope as CallScope
from xybern.gate.gate import Gate
from xybern.model_calls.exchange import GATEWAY_HEADER, open_exchange
from xybern.model_calls.hooks.sending import sending
from xybern.model_calls.httpx_bodies import arelayed
from xybern.util.json_text import encode
from xybern.util.steps import adrive

USER_HEADER, SESSION_HEADER = "x-xybern-user", "x-xybern-session"

_TIMEOUT = httpx2.Timeout(30, read=None).as_dict()  # The program has its own idea of how long a model may take.


class GatewayError(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class Gateway:
    """`address` is given for a gateway whose Python programs govern themselves, and say so by naming it."""

    def __init__(self, gate: Gate, upstreams: Mapping[str, str], address: str | None = None) -> None:
        self._gate = gate
        self._upstreams = upstreams
        self._address = address
        self._client = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] == "websocket":
                await self._relay(WebSocket(scope, receive, send))
            else:
                await self._forward(Request(scope, receive), send)
        except ClientDisconnect:
            return
        except PolicyBlocked as refusal:
            await _error(403, str(refusal))(scope, receive, send)
        except httpx2.HTTPError as error:  # Its own message might quote a header or the URL.
            await _error(502, f"The upstream did not answer ({type(error).__name__})")(scope, receive, send)
        except GatewayError as error:
            await _error(error.status, error.message)(scope, receive, send)

    async def _forward(self, request: Request, send: Send) -> None:
        url, method = self._destination(request), request.method
        is_governed_already = self._address is not None and request.headers.get(GATEWAY_HEADER) == self._address
        if not may_be_model_call(method, url.path) or is_governed_already:
            has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
            response = await self._send(request, url, request.stream() if has_body else b"")
            await _until_disconnected(request, self._pass_on(response, send))
        else:
            body = await _read(request)
            await _until_disconnected(request, self._govern(request, url, body, send))

    async def _relay(self, program: WebSocket) -> None:
        url = self._destination(program)
        if await self._enforces():
            raise GatewayError(403, websockets.NOT_GOVERNED)
        await websockets.relay(program, url, _passed(program, NOT_PASSED), self._enforces)

    async def _enforces(self) -> bool:
        self._gate.policy.refresh_for_call()
        if self._gate.policy.needs_sync:
            await adrive(self._gate.sync())
        return self._gate.policy.enforcing

    async def _govern(self, request: Request, url: httpx2.URL, body: bytes, send: Send) -> None:
        user, id = (request.headers.get(name, "").strip() or None for name in (USER_HEADER, SESSION_HEADER))
        session = Session(id, Origin.EXPLICIT, user) if id else replace(process_session(), user=user)
        with within(CallScope(session=session)):
            opening = open_exchange(self._gate, request.method, str(url), request.headers, body)
            exchange = await adrive(opening)

        async def post(body: bytes) -> httpx2.Response:
            return await self._send(request, url, body, is_first=body is first)

        response = await post(first := (exchange and exchange.body) or body)
        if exchange is not None and response.is_success:
            response = await arelayed(httpx2, exchange, response, post)
        elif exchange is not None and exchange.enforcing and response.has_redirect_location:
            await response.aclose()
            raise GatewayError(502, "The upstream redirects, and a client that followed would not be governed")
        await self._pass_on(response, send)

    def _destination(self, request: HTTPConnection) -> httpx2.URL:
        if not is_from_this_machine(request.headers.get("origin")):
            raise GatewayError(403, "Pages on other sites may not use this gateway")
        name, _, path = request.scope["raw_path"].decode("latin-1").removeprefix("/").partition("/")
        if name not in self._upstreams:
            raise GatewayError(404, f"A path starts with the name of an upstream: {', '.join(self._upstreams)}")
        if {".", ".."} & set(unquote(path).replace("\\", "/").split("/")):
            raise GatewayError(400, "A path may not leave its upstream")
        base = self._upstreams[name]
        if base == "https://api.anthropic.com" and path.partition("/")[0] == "messages":
            base += "/v1"  # The Vercel AI SDK takes this variable to include the version.
        query = request.scope["query_string"].decode("latin-1")
        try:
            return httpx2.URL(f"{base}/{path}" + (f"?{query}" if query else ""))
        except httpx2.InvalidURL:
            raise GatewayError(400, "The path is not that of a URL") from None

    async def _send(self, request: Request, url: httpx2.URL, body: Any, is_first: bool = True) -> httpx2.Response:
        headers = _passed(request, NOT_PASSED if is_first else NOT_PASSED | {b"idempotency-key"})
        if not isinstance(body, bytes) and "content-length" in request.headers:
            headers["content-length"] = request.headers["content-length"]
        if may_be_model_call(request.method, url.path) and {*headers.get_list("accept-encoding", True)} - {
            "gzip",
            "deflate",
        }:
            headers["accept-encoding"] = "identity"
        # The client's own `build_request` would give one caller's cookies to the next.
        outgoing = httpx2.Request(request.method, url, headers=headers, content=body, extensions={"timeout": _TIMEOUT})
        with sending():  # A governed program may have started this process, which then has its hooks.
            return await self._client.send(outgoing, stream=True)

    async def _pass_on(self, response: httpx2.Response, send: Send) -> None:
        """The status waits for the first bytes, so that a refusal of a whole reply can still be an HTTP error."""
        try:
            chunks = response.aiter_raw()
            first = await anext(chunks, b"")
            passed = NOT_PASSED - {b"content-length"}
            headers = [(name.lower(), value) for name, value in response.headers.raw if name.lower() not in passed]
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            await _send_body(first, chunks, send, "event-stream" in response.headers.get("content-type", ""))
        finally:
            await response.aclose()


def _passed(request: HTTPConnection, dropped: frozenset[bytes]) -> httpx2.Headers:
    given = request.headers.raw
    return httpx2.Headers([each for each in given if each[0] not in dropped and not each[0].startswith(b"x-xybern-")])


async def _send_body(first: bytes, chunks: AsyncIterator[bytes], send: Send, has_events: bool) -> None:
    """A body that is left unfinished breaks the connection, which is all that can say that it failed."""
    await send({"type": "http.response.body", "body": first, "more_body": True})
    last = b""
    try:
        async for chunk in chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    except PolicyBlocked as refusal:
        if not has_events:
            return
        last = b"event: error\ndata: %s\n\n" % encode(_error_body(403, str(refusal)))
    except httpx2.HTTPError:
        return
    await send({"type": "http.response.body", "body": last})


async def _until_disconnected(request: Request, work: Any) -> None:
    """A program that hangs up must not leave a model writing, or a call waiting to spend an approval."""
    task = asyncio.current_task()
    assert task is not None

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    watcher = asyncio.create_task(watch())
    try:
        await work
    except asyncio.CancelledError:
        if not watcher.done():
            raise
        task.uncancel()
    finally:
        watcher.cancel()


async def _read(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY:
            raise GatewayError(413, f"The request is over the limit of {MAX_BODY >> 20} MiB")
    return bytes(body)


def _error(status: int, message: str) -> JSONResponse:
    return JSONResponse(_error_body(status, message), status)


def _error_body(status: int, message: str) -> dict[str, Any]:
    """The SDKs of all formats find the message in this."""
    kind = "permission_error" if status == 403 else "api_error"
    error = {"type": kind, "code": str(status), "message": f"Xybern: {message}"}
    return {"type": "error", "error": error, "code": kind, "message": error["message"], "sequence_number": 0}
