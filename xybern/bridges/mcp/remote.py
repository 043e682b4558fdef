"""We are the HTTP client of a server on streamable HTTP, in either generation, for a client on stdio."""

import asyncio
import concurrent.futures
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

import httpx2

from xybern.bridges.mcp import messages, streamable
from xybern.bridges.mcp.messages import Message, member, params_of
from xybern.bridges.mcp.stdio import StdioClient
from xybern.bridges.mcp.streamable import EVENT_STREAM, POSTED, SESSION, Upstream
from xybern.util.json_text import encode

_VERSION = "mcp-protocol-version"
_GRACE = 5.0
_SHORTEST_PAUSE = 0.05
_INITIALIZED = "notifications/initialized"


@dataclass
class _StreamPosition:
    """This says where a stream is taken up again, and after how many seconds."""

    headers: dict[str, str]  # An event's id means something only in its own session.
    last_event: bytes = b""
    pause: float = 1.0


class Remote:
    _client: StdioClient

    def __init__(self, endpoint: Upstream) -> None:
        self._endpoint = endpoint
        self._loop = asyncio.new_event_loop()
        self._agreed: dict[str, str] = {}  # `initialize` settles these headers.
        self._initialize: Message = {}  # The client's request also opens any later session.
        self._renewing = asyncio.Lock()
        self._requests: dict[str, concurrent.futures.Future[None]] = {}
        self._stopped = asyncio.Event()
        self._listener: asyncio.Task[None] | None = None

    def send(self, data: bytes) -> None:
        message = messages.first_in(data)
        method, id = message.get("method"), messages.request_id(message)
        if method == "notifications/cancelled" and not self._agreed:  # The newer generation cancels by hanging up.
            if request := self._requests.get(repr(params_of(message).get("requestId"))):
                request.cancel()
            return
        sent = asyncio.run_coroutine_threadsafe(self._post(data, message), self._loop)
        if id is None or method == "initialize":  # What follows depends on it.
            concurrent.futures.wait([sent], _GRACE)
        else:
            self._requests[repr(id)] = sent
            sent.add_done_callback(lambda _: self._requests.pop(repr(id), None))

    def run(self, client: StdioClient) -> int:
        self._client = client
        self._loop.run_until_complete(self._until_stopped())
        return 0

    def close(self, patiently: bool) -> None:
        concurrent.futures.wait(list(self._requests.values()), _GRACE if patiently else 0)
        self._loop.call_soon_threadsafe(self._stopped.set)

    async def _until_stopped(self) -> None:
        await self._stopped.wait()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        if SESSION in self._agreed:
            with suppress(httpx2.HTTPError, TimeoutError):
                async with asyncio.timeout(_GRACE), self._endpoint.exchange("DELETE", self._agreed, None):
                    pass

    async def _post(self, data: bytes, message: Message) -> None:
        id, channel, position = messages.request_id(message), self._client.channel, _StreamPosition({})
        if message.get("method") == "initialize":
            self._initialize, self._agreed = message, {}
        try:
            status = await self._deliver(data.rstrip(), message, position)
            why = f"The server answered HTTP {status}, with no result"
            while position.last_event and id in channel.unanswered:
                await self._resume(position)
        except Exception as error:
            why = streamable.unreachable(error)
        if id in channel.unanswered:
            self._client.answer(channel.give_up(id, why))
        if message.get("method") == _INITIALIZED:
            self._start_listening()

    async def _deliver(self, data: bytes, message: Message, position: _StreamPosition, may_renew: bool = True) -> int:
        """A server that has lost our session answers 404 and does nothing, so a request is sent again in a new one."""
        headers, position.headers = self._headers(message), self._agreed
        async with self._endpoint.exchange("POST", headers, data) as response:
            is_lost = response.status_code == 404 and SESSION in headers
            if not (is_lost and may_renew and messages.request_id(message) is not None):
                if message.get("method") == "initialize" and SESSION in response.headers:
                    self._agreed[SESSION] = response.headers[SESSION]
                await self._relay(response, message, position)
                return response.status_code
        async with self._renewing:
            if self._agreed.get(SESSION) == headers[SESSION]:  # Otherwise another request has renewed it.
                await self._renew()
        return await self._deliver(data, message, position, may_renew=False)

    async def _renew(self) -> None:
        """The client is not told, since it has no way to begin again but to restart us."""
        agreed, result = {name: value for name, value in self._agreed.items() if name != SESSION}, Message()
        async with self._endpoint.exchange("POST", POSTED, encode(self._initialize)) as response:
            async for data in _contents(response, _StreamPosition(agreed)):
                if result := member(messages.first_in(data), "result"):
                    break
        if not result or result.get("protocolVersion") != agreed.get(_VERSION):
            raise httpx2.RequestError("it has lost our session, and would not begin another like it")
        if SESSION in response.headers:
            agreed[SESSION] = response.headers[SESSION]
        initialized = encode({"jsonrpc": "2.0", "method": _INITIALIZED})
        async with self._endpoint.exchange("POST", POSTED | agreed, initialized):
            self._agreed = agreed
        self._client.channel.catalog.outdate()  # A server that has restarted may have other tools.
        for kind in ("tools", "prompts", "resources"):
            if member(member(result, "capabilities"), kind).get("listChanged"):
                self._client.notify({"jsonrpc": "2.0", "method": f"notifications/{kind}/list_changed"})
        self._start_listening()

    def _headers(self, message: Message) -> dict[str, str]:
        version = member(params_of(message), "_meta").get(messages.META_PREFIX + "protocolVersion")
        if version is None:
            return POSTED | self._agreed
        mirrored = streamable.mirrored(message, self._client.channel.catalog) | {_VERSION: str(version)}
        return POSTED | {name: streamable.wrapped(value) for name, value in mirrored.items()}

    async def _relay(self, response: httpx2.Response, request: Message, position: _StreamPosition) -> None:
        try:
            async for data in _contents(response, position):
                self._receive(data, request)
        except httpx2.TransportError:
            if not position.last_event:  # Otherwise the stream can be taken up again.
                raise

    def _receive(self, data: bytes, request: Message) -> None:
        id = messages.request_id(request)
        found = [message for message in messages.read_leniently(data) if "jsonrpc" in message]
        for message in found:
            version = member(message, "result").get("protocolVersion")
            if request.get("method") == "initialize" and version:
                self._agreed[_VERSION] = str(version)
            if "error" in message and id not in (None, message.get("id")):  # The HTTP layer's errors name no request.
                data = encode(message | {"id": id})
        if found:
            self._client.receive(data.strip().replace(b"\r", b" ").replace(b"\n", b" "))

    def _start_listening(self) -> None:
        if self._listener is not None:
            self._listener.cancel()
        self._listener = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        """Relay what an older server says unasked."""
        with suppress(httpx2.HTTPError):
            await self._get(position := _StreamPosition(self._agreed))
            while True:
                await self._resume(position)

    async def _resume(self, position: _StreamPosition) -> None:
        await asyncio.sleep(max(position.pause, _SHORTEST_PAUSE))
        await self._get(position)

    async def _get(self, position: _StreamPosition) -> None:
        resuming = {"last-event-id": position.last_event} if position.last_event else {}
        async with self._endpoint.exchange(
            "GET", position.headers | {"accept": EVENT_STREAM} | resuming, None
        ) as response:
            if not (response.is_success and streamable.is_stream(response)):
                raise httpx2.RequestError(f"it answered HTTP {response.status_code} when asked for a stream")
            await self._relay(response, {}, position)


async def _contents(response: httpx2.Response, position: _StreamPosition) -> AsyncIterator[bytes]:
    """Yield the whole body, or the data of each event."""
    if not streamable.is_stream(response):
        yield await response.aread()
        return
    async for event in streamable.events(response):
        position.last_event = event.id or position.last_event
        position.pause = position.pause if event.retry is None else event.retry
        yield event.data
