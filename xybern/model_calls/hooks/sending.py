"""What the hooks on all HTTP clients share."""

import io
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from xybern.formats import may_be_model_call
from xybern.formats.values import MAX_BODY
from xybern.gate import active
from xybern.model_calls.exchange import ModelExchange, open_exchange
from xybern.util.steps import Steps, at_once

# These describe one body, or would have the provider take a follow-up request for a retry.
_OF_ONE_REQUEST = ("content-length", "transfer-encoding", "idempotency-key")

_being_sent: ContextVar[tuple[str | None, bytes] | None] = ContextVar("xybern_being_sent", default=None)


def concerns(method: str, path: str) -> bool:
    return may_be_model_call(method, path) and _being_sent.get() != (None, b"")


def begin(method: str, url: str, headers: Mapping[str, Any], body: bytes) -> Steps[ModelExchange | None]:
    if outer := _being_sent.get():
        is_passed_as_stream = not body and method.upper() == "POST"
        if url == outer[0] or (body and body == outer[1]) or is_passed_as_stream:
            return at_once(None)
    return open_exchange(active.gate(), method, url, headers, body)


@contextmanager
def sending(url: str | None = None, body: bytes = b"") -> Iterator[None]:
    """One client may send through another, as httpx does through aiohttp. Only the outer one is governed.

    A transport may also run a whole app, whose own requests differ in both address and body, and are governed. With
    no `url`, none is.
    """
    token = _being_sent.set((url, body))
    try:
        yield
    finally:
        _being_sent.reset(token)


def as_bytes(body: Any) -> bytes:
    """A body that cannot be read without using it up, as an iterator cannot, counts as unreadable."""
    if isinstance(body, io.IOBase):
        with suppress(OSError, ValueError):
            if body.seekable():
                file: Any = body
                at = file.tell()
                try:
                    body = file.read(MAX_BODY)
                finally:
                    file.seek(at)
    if isinstance(body, str):
        return body.encode(errors="replace")
    return bytes(body) if isinstance(body, bytes | bytearray | memoryview) else b""


def for_new_body(headers: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in headers.items() if name.lower() not in _OF_ONE_REQUEST}


class RelayedBody(io.RawIOBase):
    """This stands in for urllib3's response, which requests and botocore read a body from."""

    def __init__(self, chunks: Generator[bytes, None, None], sources: list[Any]) -> None:
        self._chunks = chunks
        self._sources = sources  # A follow-up request adds its response to these.
        self._left = memoryview(b"")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._sources[0], name)

    def readable(self) -> bool:
        return True

    def stream(self, amt: int | None = None, decode_content: bool | None = None) -> Iterator[bytes]:
        while chunk := self._next(amt):
            yield chunk

    def read(self, amt: int | None = None, decode_content: bool | None = None) -> bytes:
        return b"".join(self.stream()) if amt is None or amt < 0 else self._next(amt)

    def readinto(self, buffer: Any) -> int:
        chunk = self._next(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def close(self) -> None:
        with suppress(ValueError):  # Another thread is reading, and closing the source ends its wait.
            self._chunks.close()
        for source in self._sources:
            source.close()
        super().close()

    def _next(self, most: int | None) -> bytes:
        self._left = self._left or memoryview(next(filter(None, self._chunks), b""))
        chunk = bytes(self._left[:most])
        self._left = self._left[len(chunk) :]
        return chunk
