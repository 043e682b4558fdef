"""aiohttp, which Google's async client uses where it is installed, and aiobotocore always."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache, wraps
from typing import Any

from xybern.adapters._core.contract import Function, Patch
from xybern.model_calls.exchange import ModelExchange
from xybern.model_calls.hooks.sending import as_bytes, begin, concerns, for_new_body, sending
from xybern.model_calls.relay import AsyncResend, arelay
from xybern.util.steps import adrive


def _governed(send: Function) -> Function:
    @wraps(send)
    async def governed(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        exchange, url = None, f"/{str_or_url}" if session._base_url else str(str_or_url)
        if concerns(method, url.partition("?")[0]):
            headers, given, url = dict(options.get("headers") or {}), _body(options), _whole(session, str_or_url)
            exchange = await adrive(begin(method, url, {**session.headers, **headers}, given))
        if exchange is None:
            return await send(session, method, str_or_url, **options)

        async def post(body: bytes | None) -> Any:
            sent = options | ({"headers": headers | exchange.headers} if exchange.headers else {})
            if body is not None:
                typed = {} if "content-type" in map(str.lower, headers) else {"content-type": "application/json"}
                sent |= {"data": body, "json": None, "headers": for_new_body(headers) | typed | exchange.headers}
            with sending(url, body or given):
                return await send(session, method, str_or_url, **sent)

        async def resend(body: bytes) -> AsyncIterator[bytes] | None:
            from aiohttp import ClientError

            with suppress(ClientError, TimeoutError):
                answer = await post(body)
                if answer.status < 300:
                    return _read_then_release(answer)
                answer.release()
            return None

        response = await post(exchange.body)
        if response.status < 300:
            response.content = _reader_type()(exchange, response, resend)
            if exchange.enforcing and "content-length" in response.headers:
                kept = response.headers.copy()
                del kept["content-length"]
                response._headers = response._cache["headers"] = type(response.headers)(kept)
        return response

    return governed


def _whole(session: Any, url: Any) -> str:
    with suppress(ValueError):  # The client raises an error of its own for that.
        url = session._build_url(url)
    return str(url)


def _body(options: dict[str, Any]) -> bytes:
    if options.get("json") is not None:
        return json.dumps(options["json"], default=str).encode()
    data: Any = options.get("data")
    return as_bytes(data.getvalue() if hasattr(data, "getvalue") else getattr(data, "_value", data))


async def _read_then_release(response: Any) -> AsyncIterator[bytes]:
    async with response:
        async for chunk in response.content.iter_any():
            yield chunk


class _NoFlowControl:
    """The relay is read only on demand, so there is nothing to pause."""

    def pause_reading(self, *_: Any, **__: Any) -> None: ...

    resume_reading = pause_reading


@cache
def _reader_type() -> Any:
    from aiohttp import StreamReader

    class RelayedReader(StreamReader):  # type: ignore[misc]
        def __init__(self, exchange: ModelExchange, response: Any, resend: AsyncResend) -> None:
            original = response.content
            super().__init__(_NoFlowControl(), original.get_read_buffer_limits()[0], loop=asyncio.get_running_loop())
            self._original, self._is_observed = original, not exchange.enforcing
            self._chunks = arelay(exchange, self._came(), resend)
            self._next: asyncio.Future[bytes | None] | None = None
            self._is_chunked = "chunked" in response.headers.get("transfer-encoding", "").lower()
            self._ends_chunk = False
            if self._is_chunked:
                self.begin_http_chunk_receiving()

        async def _came(self) -> AsyncIterator[bytes]:
            """Programs take the end of an HTTP chunk for that of an event, so each end is passed on."""
            async for chunk, ends_chunk in self._original.iter_chunks():
                self._ends_chunk = ends_chunk
                if chunk:
                    yield chunk
                elif self._is_observed and self._is_chunked:
                    self.end_http_chunk_receiving()

        def set_exception(self, *args: Any) -> None:
            """The response has been closed."""
            super().set_exception(*args)
            self._original.set_exception(*args)
            if self._next is not None:
                self._next.cancel()

        async def _wait(self, func_name: str) -> None:
            """A read that times out may be tried again, so cancelling it must not end the relay."""
            while True:
                self._next = self._next or asyncio.ensure_future(anext(self._chunks, None))
                chunk = await asyncio.shield(self._next)
                self._next = None
                if chunk != b"":
                    break
            if chunk is None:
                self.feed_eof()
            else:
                self.feed_data(chunk)
                if self._is_chunked and (self._ends_chunk or not self._is_observed):
                    self.end_http_chunk_receiving()

    return RelayedReader


HOOKS = [Patch("aiohttp.client", "ClientSession._request", _governed)]
