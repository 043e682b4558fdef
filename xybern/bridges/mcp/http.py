"""This module serves clients on streamable HTTP, in front of a server that speaks it too."""

import asyncio
import threading
from contextlib import suppress
from typing import Any

import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from xybern.bridges import http
from xybern.bridges.mcp import messages, streamable
from xybern.bridges.mcp.catalog import Catalog
from xybern.bridges.mcp.channel import Channel, Proxy
from xybern.bridges.mcp.messages import Id, Message
from xybern.bridges.mcp.oauth import SignIn
from xybern.bridges.mcp.streamable import EVENT_STREAM, SESSION, Upstream
from xybern.bridges.strict_json import MAX_MESSAGE, TOO_LARGE
from xybern.gate.context import Origin, Session
from xybern.model.record import sha256
from xybern.util.bounded_cache import BoundedCache
from xybern.util.json_text import encode
from xybern.util.text import say


class App:
    def __init__(self, proxy: Proxy, endpoint: Upstream) -> None:
        self.proxy = proxy
        self.endpoint = endpoint
        self.sign_in = SignIn(endpoint.url)
        self._channels = BoundedCache()  # The key is the session.
        self._catalogs = BoundedCache()  # A server may list other tools for another credential.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if not http.is_from_this_machine(request.headers.get("origin")):
            await PlainTextResponse("Xybern: pages on other sites may not use this proxy", 403)(scope, receive, send)
        elif self.sign_in.handles(scope["path"]):
            await (await self.sign_in.answer(request))(scope, receive, send)
        elif scope["path"].rstrip("/") not in ("", "/mcp", self.endpoint.url.path.rstrip("/")):
            await PlainTextResponse("Xybern: the MCP endpoint is /mcp", 404)(scope, receive, send)
        else:
            with suppress(ClientDisconnect):
                await Exchange(self, self._channel(request), request, send).run()

    def _channel(self, request: Request) -> Channel:
        id = request.headers.get(SESSION)
        if id is None:  # Request ids then mean something only within one exchange.
            caller = sha256(request.headers.get("authorization", "").encode())
            self._catalogs.put(caller, self._catalogs.get(caller) or Catalog(self.proxy.gate, self.proxy.server))
            return Channel(self.proxy, self._catalogs[caller])
        # The id itself would open the session.
        session = Session("mcp_" + sha256(id.encode())[:16], Origin.CONVERSATION)
        channel = self._channels.get(id) or Channel(self.proxy, Catalog(self.proxy.gate, self.proxy.server), session)
        self._channels.put(id, channel)
        return channel


class Exchange:
    """This is one request and its response. It is the `Responder` of its message, which has its own thread."""

    def __init__(self, app: App, channel: Channel, request: Request, send: Send) -> None:
        self._proxy, self._endpoint, self._channel = app.proxy, app.endpoint, channel
        self._request, self._send, self._sign_in = request, send, app.sign_in
        self._headers = [(name, value) for name, value in request.headers.raw if name not in http.NOT_PASSED]
        self._loop = asyncio.get_running_loop()
        self._orders: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
        self._id: Id | None = None
        self._streaming = False

    async def run(self) -> None:
        body = await self._body() if self._request.method == "POST" else None
        work = asyncio.create_task(self._relay(None) if body is None else self._post(body))
        gone = asyncio.create_task(self._until_gone())
        try:
            await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()
        finally:
            self._proxy.cancel(lambda call: call.route is self)
            work.cancel()
            gone.cancel()

    def forward(self, data: bytes) -> None:
        self._order("forward", data)

    def ask(self, request: Message) -> None:
        self._order("ask", request)

    def answer(self, reply: Message | list[Message]) -> None:
        self._order("answer", reply)

    def notify(self, notice: Message) -> None:
        self._order("notify", notice)

    def held(self) -> None:
        """No other message waits for this thread."""

    def _order(self, kind: str, content: object) -> None:
        with suppress(RuntimeError):  # The proxy is stopping.
            self._loop.call_soon_threadsafe(self._orders.put_nowait, (kind, content))

    async def _body(self) -> bytes:
        body = bytearray()
        async for chunk in self._request.stream():
            body += chunk
            if len(body) > MAX_MESSAGE and self._proxy.enforcing:
                break
        return bytes(body)

    async def _until_gone(self) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass

    async def _post(self, body: bytes) -> None:
        message = messages.first_in(body)
        self._id = messages.request_id(message)
        if self._proxy.enforcing and (objection := self._objection(body, message)):
            status, code, text = objection
            await self._finish(messages.error(self._id, code, text), status)
            return
        threading.Thread(target=self._judge, args=[body], daemon=True).start()
        async with asyncio.TaskGroup() as listings:
            while (order := await self._orders.get())[0] in ("ask", "notify"):
                if order[0] == "ask":
                    listing = listings.create_task(self._list(order[1]))
                    self._loop.call_later(self._proxy.gate.settings.timeout, listing.cancel)
                elif EVENT_STREAM in self._request.headers.get("accept", ""):
                    await self._stream(streamable.event_of(encode(order[1])))
            kind, content = order
            await (self._relay(content) if kind == "forward" else self._finish(content, _status_of(content)))

    def _judge(self, body: bytes) -> None:
        try:
            self._channel.from_client(body, self)
        finally:  # This is read only if nothing came before it.
            self.answer(messages.refusal(self._id, "The call was cancelled before it ran"))

    def _objection(self, body: bytes, message: Message) -> tuple[int, int, str] | None:
        headers = self._request.headers
        if len(body) > MAX_MESSAGE:
            return 413, messages.INVALID_REQUEST, TOO_LARGE
        charsets = " ".join(headers.getlist("content-type")).lower().split("charset")[1:]
        if not all(charset.lstrip('= "').startswith(("utf-8", "utf8")) for charset in charsets):
            return 415, messages.INVALID_REQUEST, "The message must be in UTF-8"
        for name, value in streamable.mirrored(message, self._channel.catalog).items():
            if not all(streamable.says(given, value) for given in headers.getlist(name)):
                return 400, messages.HEADER_MISMATCH, f"The {name} header disagrees with the message"
        return None

    async def _list(self, request: Message) -> None:
        headers = httpx2.Headers(
            [pair for pair in self._headers if not pair[0].startswith((b"mcp-name", b"mcp-param-"))]
        )
        if "mcp-method" in headers:
            headers["mcp-method"] = "tools/list"
        with suppress(httpx2.HTTPError):
            async with self._endpoint.exchange("POST", headers, encode(request)) as response:
                if streamable.is_stream(response):
                    async for event in streamable.events(response):
                        self._channel.from_server(event.data)
                else:
                    self._channel.from_server(await response.aread())
        self._channel.from_server(encode({"id": request["id"]}))  # It may have given no answer.

    async def _relay(self, body: bytes | None) -> None:
        try:
            async with self._endpoint.exchange(self._request.method, self._headers, body) as response:
                if challenge := response.headers.get("www-authenticate"):
                    response.headers["www-authenticate"] = self._sign_in.challenge(challenge, self._request)
                await (self._relay_events if streamable.is_stream(response) else self._relay_whole)(response)
        except httpx2.HTTPError as error:
            await self._finish(self._channel.give_up(self._id, streamable.unreachable(error)), 502)

    async def _relay_whole(self, response: httpx2.Response) -> None:
        data = self._channel.from_server(await response.aread()) or b""
        if self._id in self._channel.unanswered:
            failure = self._channel.give_up(
                self._id, f"The server answered HTTP {response.status_code}, with no result"
            )
            if self._streaming:  # It is too late to pass its status on.
                data = encode(failure)
        if not self._streaming:
            await self._start(response.status_code, [*_passed(response), (b"content-length", b"%d" % len(data))])
        await self._end(streamable.event_of(data) if self._streaming else data)

    async def _relay_events(self, response: httpx2.Response) -> None:
        if not self._streaming:
            self._streaming = True
            await self._start(response.status_code, _passed(response))
        resumable = False
        async for event in streamable.events(response):
            resumable |= bool(event.id)
            await self._stream(event.carrying(self._channel.from_server(event.data)))
        if self._id in self._channel.unanswered and not resumable:
            await self._finish(self._channel.give_up(self._id, "The server stopped before it answered"), 502)
        else:
            await self._end(b"")

    async def _finish(self, reply: Message | list[Message], status: int) -> None:
        data = encode(reply)
        if not self._streaming:
            await self._start(status, [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(data))])
        await self._end(streamable.event_of(data) if self._streaming else data)

    async def _stream(self, data: bytes) -> None:
        if not self._streaming:
            self._streaming = True
            await self._start(200, [(b"content-type", EVENT_STREAM.encode()), (b"cache-control", b"no-cache")])
        await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _end(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data})


def serve(app: App, host: str, port: int) -> None:
    listener, address = http.listen(host, port)
    say(f"xybern  governing {app.proxy.server} at {address}/mcp")
    http.server(app).run([listener])


def _passed(response: httpx2.Response) -> list[tuple[bytes, bytes]]:
    headers = ((name.lower(), value) for name, value in response.headers.raw)
    return [(name, value) for name, value in headers if name not in http.NOT_PASSED and name != b"content-encoding"]


def _status_of(reply: Message | list[Message]) -> int:
    if isinstance(reply, dict) and "result" in reply:
        return 200
    return 500 if isinstance(reply, dict) and reply["error"]["code"] == messages.INTERNAL_ERROR else 400
