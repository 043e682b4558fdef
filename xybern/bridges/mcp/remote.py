"""A server on streamable HTTP, for a client on stdio. We are its HTTP client, in either generation."""

import asyncio
import concurrent.futures
from contextlib import suppress

import httpx2

from xybern.bridges.mcp import messages, streamable
from xybern.bridges.mcp.messages import Message, member, params_of
from xybern.bridges.mcp.stdio import StdioClient
from xybern.bridges.mcp.streamable import EVENT_STREAM, POSTED, SESSION, Endpoint

_VERSION = "mcp-protocol-version"
_GRACE = 5.0
_PAUSE = 1.0  # before a stream is taken up again


class Remote:
    _client: StdioClient

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._loop = asyncio.new_event_loop()
        self._agreed: dict[str, str] = {}  # the headers that `initialize` settles
        self._requests: dict[str, concurrent.futures.Future[None]] = {}
        self._stopped = asyncio.Event()
        self._listener: asyncio.Task[None] | None = None

    def send(self, data: bytes) -> None:
        message = messages.first_in(data)
        method, id = message.get("method"), messages.request_id(message)
        if method == "notifications/cancelled" and not self._agreed:  # the newer generation cancels by hanging up
            if request := self._requests.get(repr(params_of(message).get("requestId"))):
                request.cancel()
            return
        sent = asyncio.run_coroutine_threadsafe(self._post(data, message), self._loop)
        if id is None or method == "initialize":  # what follows depends on it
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
        id, channel = messages.request_id(message), self._client.channel
        try:
            async with self._endpoint.exchange("POST", self._headers(message), data.rstrip()) as response:
                if message.get("method") == "initialize" and SESSION in response.headers:
                    self._agreed[SESSION] = response.headers[SESSION]
                last_event = await self._relay(response, message)
                why = f"The server answered HTTP {response.status_code}, with no result"
            while last_event and id in channel.unanswered:
                last_event = await self._resume(last_event)
        except Exception as error:
            why = streamable.unreachable(error)
        if id in channel.unanswered:
            self._client.answer(channel.give_up(id, why))
        if message.get("method") == "notifications/initialized":
            self._listener = asyncio.create_task(self._listen())

    def _headers(self, message: Message) -> dict[str, str]:
        version = member(params_of(message), "_meta").get(messages.META_PREFIX + "protocolVersion")
        if version is None:
            return POSTED | self._agreed
        mirrored = streamable.mirrored(message, self._client.channel.catalog) | {_VERSION: str(version)}
        return POSTED | {name: streamable.wrapped(value) for name, value in mirrored.items()}

    async def _relay(self, response: httpx2.Response, request: Message) -> bytes:
        """Returns the id of the last event, if the stream can be resumed from one."""
        last_event = b""
        if not streamable.is_stream(response):
            self._receive(await response.aread(), request)
            return last_event
        async for event in streamable.events(response):
            last_event = event.id or last_event
            self._receive(event.data, request)
        return last_event

    def _receive(self, data: bytes, request: Message) -> None:
        id = messages.request_id(request)
        found = [message for message in messages.read_leniently(data) if "jsonrpc" in message]
        for message in found:
            version = member(message, "result").get("protocolVersion")
            if request.get("method") == "initialize" and version:
                self._agreed[_VERSION] = str(version)
            if "error" in message and id not in (None, message.get("id")):  # one from the HTTP layer names no request
                data = messages.write(message | {"id": id})
        if found:
            self._client.receive(data.strip().replace(b"\r", b" ").replace(b"\n", b" "))

    async def _listen(self) -> None:
        """What an older server says unasked."""
        with suppress(httpx2.HTTPError):
            last_event = await self._get(b"")
            while True:
                last_event = await self._resume(last_event)

    async def _resume(self, last_event: bytes) -> bytes:
        await asyncio.sleep(_PAUSE)
        return await self._get(last_event) or last_event

    async def _get(self, last_event: bytes) -> bytes:
        headers = self._agreed | {"accept": EVENT_STREAM} | ({"last-event-id": last_event} if last_event else {})
        async with self._endpoint.exchange("GET", headers, None) as response:
            if not (response.is_success and streamable.is_stream(response)):
                raise httpx2.RequestError(f"it answered HTTP {response.status_code} when asked for a stream")
            return await self._relay(response, {})
