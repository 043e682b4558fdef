"""Relaying the body of a response of httpx or httpx2. The caller says which, since neither may be imported here.

The program keeps its response, with another stream in it. When observing, that stream gives the bytes that came, even
if they are compressed.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, closing, suppress
from functools import cache
from types import ModuleType
from typing import Any

from xybern.model_calls.carrier import carrying
from xybern.model_calls.exchange import ModelExchange
from xybern.model_calls.relay import arelay, relay


def relayed(httpx: ModuleType, exchange: ModelExchange, response: Any, post: Callable[[bytes], Any]) -> Any:
    """`post` sends a follow-up request."""
    if response.is_closed and not exchange.enforcing:  # A hook or a mock transport has read it.
        list(relay(exchange, [response.content], lambda body: None))
        return response
    body = _HttpxBody(httpx, exchange, response)

    def came() -> Iterator[bytes]:
        for chunk in body.original:
            yield body.note(chunk)

    def resend(request: bytes) -> Iterator[bytes] | None:
        with suppress(httpx.HTTPError):
            body.follow_ups.append(answer := post(request))
            return answer.iter_bytes() if answer.is_success else None
        return None

    def passed() -> Iterator[bytes]:
        with carrying(), closing(relay(exchange, body.decoder(came()).iter_bytes(), resend)) as chunks:
            for chunk in chunks:
                yield body.passing(chunk)
        yield body.passing(b"")

    return body.replaced_by(passed())


async def arelayed(
    httpx: ModuleType, exchange: ModelExchange, response: Any, post: Callable[[bytes], Awaitable[Any]]
) -> Any:
    async def resend(request: bytes) -> AsyncIterator[bytes] | None:
        with suppress(httpx.HTTPError):
            body.follow_ups.append(answer := await post(request))
            return answer.aiter_bytes() if answer.is_success else None
        return None

    if response.is_closed and not exchange.enforcing:
        async for _ in arelay(exchange, response.aiter_bytes(), resend):
            pass
        return response
    body = _HttpxBody(httpx, exchange, response)

    async def came() -> AsyncIterator[bytes]:
        async for chunk in body.original:
            yield body.note(chunk)

    async def passed() -> AsyncIterator[bytes]:
        with carrying():
            async with aclosing(arelay(exchange, body.decoder(came()).aiter_bytes(), resend)) as chunks:
                async for chunk in chunks:
                    yield body.passing(chunk)
        yield body.passing(b"")

    return body.replaced_by(passed())


class _HttpxBody:
    def __init__(self, httpx: ModuleType, exchange: ModelExchange, response: Any) -> None:
        self._httpx, self._exchange = httpx, exchange
        self._came: list[bytes] = []
        self._encoding = "" if response.is_closed else response.headers.get("content-encoding", "")
        if response.is_closed:
            stream, kept = httpx.ByteStream(response.content), ("headers", "request", "extensions", "history")
            response = httpx.Response(response.status_code, stream=stream, **{k: getattr(response, k) for k in kept})
        self._response = response
        self.original = response.stream
        self.follow_ups: list[Any] = []

    def note(self, chunk: bytes) -> bytes:
        if not self._exchange.enforcing:
            self._came.append(chunk)
        return chunk

    def passing(self, chunk: bytes) -> bytes:
        if not self._exchange.enforcing:
            chunk, self._came = b"".join(self._came), []
        return chunk

    def decoder(self, chunks: Any) -> Any:
        headers = {"content-encoding": self._encoding} if self._encoding else {}
        return self._httpx.Response(200, headers=headers, stream=_stream_type(self._httpx)(chunks))

    def replaced_by(self, chunks: Any) -> Any:
        if self._exchange.enforcing:
            self._response.headers.pop("content-length", None)
            self._response.headers.pop("content-encoding", None)
        self._response.stream = _stream_type(self._httpx)(chunks, self.original, self.follow_ups, self._exchange)
        return self._response


@cache
def _stream_type(httpx: ModuleType) -> Any:
    class RelayedStream(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc,name-defined]
        def __init__(self, chunks: Any, original: Any = None, follow_ups: Any = (), exchange: Any = None) -> None:
            self._chunks, self._original, self._follow_ups, self._exchange = chunks, original, follow_ups, exchange

        def __getattr__(self, name: str) -> Any:
            return getattr(self._original, name)

        def __iter__(self) -> Any:
            return filter(None, self._chunks)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            async for chunk in self._chunks:
                if chunk:
                    yield chunk

        def close(self) -> None:
            if self._original is not None:
                self._exchange.close()
                for source in (self._original, *self._follow_ups):
                    source.close()

        async def aclose(self) -> None:
            if self._original is not None:
                self._exchange.close()
                for source in (self._original, *self._follow_ups):
                    await source.aclose()

    return RelayedStream
