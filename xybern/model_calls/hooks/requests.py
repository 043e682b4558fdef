"""requests, which Google's SDK uses with Vertex AI's credentials."""

import io
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any

from xybern.adapters._core.contract import Function, Patch
from xybern.model_calls.exchange import ModelExchange
from xybern.model_calls.hooks.sending import RelayedBody, as_bytes, begin, concerns, for_new_body, sending
from xybern.model_calls.relay import relay
from xybern.util.steps import drive

_CHUNK = 1 << 16


def _governed(send: Function) -> Function:
    @wraps(send)
    def governed(session: Any, request: Any, **options: Any) -> Any:
        exchange = None
        if concerns(request.method or "", str(request.url).partition("?")[0]):
            given = as_bytes(request.body)
            exchange = drive(begin(request.method, request.url, request.headers, given))
        if exchange is None:
            return send(session, request, **options)
        request.headers.update(exchange.headers)

        def post(body: bytes | None) -> Any:
            sent = request
            if body is not None:
                sent = request.copy()
                sent.prepare_headers(for_new_body(request.headers) | {"Content-Length": str(len(body))})
                sent.body = body
            with sending(request.url, body or given):
                return send(session, sent, **options | {"stream": True})

        def resend(body: bytes) -> Iterator[bytes] | None:
            with suppress(OSError):
                answer = post(body)
                sources.append(answer)
                return _decoded(answer) if answer.status_code < 300 else None
            return None

        response = post(exchange.body)
        if response.status_code < 300:
            source = object.__new__(type(response))  # A copy would read the body.
            vars(source).update(vars(response))
            sources = [response.raw]
            chunks = relay(exchange, _decoded(source), resend)
            if exchange.enforcing or response._content_consumed or "content-encoding" not in response.headers:
                response.raw = RelayedBody(chunks, sources)
            else:
                response.raw = _CompressedBody(chunks, sources, _undecoded(exchange, source))
            response._content, response._content_consumed = False, False  # A hook may have read it.
            if exchange.enforcing:
                response.headers = response.headers.copy()
                response.headers.pop("content-length", None)
                response.headers.pop("content-encoding", None)
        if not options.get("stream", session.stream):
            response.content  # noqa: B018
        return response

    return governed


def _decoded(response: Any) -> Iterator[bytes]:
    chunks: Iterator[bytes] = response.iter_content(_size(response))
    return chunks


def _size(response: Any) -> int:
    """A chunked body gives each chunk as it comes, but any other would wait until the size asked for is full."""
    return _CHUNK if getattr(response.raw, "chunked", False) else 512


def _undecoded(exchange: ModelExchange, response: Any) -> Generator[bytes, None, None]:
    """Pass the bytes on as they came, and observe the reply once it is whole."""
    from urllib3 import HTTPResponse
    from urllib3.exceptions import DecodeError

    came = []
    for chunk in response.raw.stream(_size(response), decode_content=False):
        came.append(chunk)
        yield chunk
    headers = {"content-encoding": response.headers["content-encoding"]}
    with suppress(DecodeError):
        list(relay(exchange, [HTTPResponse(io.BytesIO(b"".join(came)), headers).data], lambda body: None))


class _CompressedBody(RelayedBody):
    """A program that reads `raw`, as a proxy does, gets compressed bytes unless its first read asks to decode them."""

    def __init__(
        self, chunks: Generator[bytes, None, None], sources: list[Any], undecoded: Generator[bytes, None, None]
    ) -> None:
        super().__init__(chunks, sources)
        self._undecoded: Generator[bytes, None, None] | None = undecoded

    def stream(self, amt: int | None = None, decode_content: bool | None = None) -> Iterator[bytes]:
        self._choose(decode_content)
        return super().stream(amt)

    def read(self, amt: int | None = None, decode_content: bool | None = None) -> bytes:
        self._choose(decode_content)
        return super().read(amt)

    def readinto(self, buffer: Any) -> int:
        self._choose(None)
        return super().readinto(buffer)

    def _choose(self, decodes: bool | None) -> None:
        undecoded, self._undecoded = self._undecoded, None
        if undecoded is not None and not (self.decode_content if decodes is None else decodes):
            self._chunks = undecoded


HOOKS = [Patch("requests.sessions", "Session.send", _governed)]
