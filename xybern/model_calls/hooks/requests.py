"""requests, which Google's SDK uses with Vertex AI's credentials."""

from collections.abc import Iterator
from contextlib import suppress
from functools import wraps
from typing import Any

from xybern.adapters._core.contract import Function, Patch
from xybern.model_calls.hooks.sending import RelayedBody, as_bytes, begin, concerns, for_new_body, sending
from xybern.model_calls.relay import relay
from xybern.util.steps import drive

_CHUNK = 1 << 16


def _governed(send: Function) -> Function:
    @wraps(send)
    def governed(session: Any, request: Any, **options: Any) -> Any:
        exchange = None
        if concerns(request.method or "", str(request.url).partition("?")[0]):
            exchange = drive(begin(request.method, request.url, request.headers, as_bytes(request.body)))
        if exchange is None:
            return send(session, request, **options)
        request.headers.update(exchange.headers)

        def post(body: bytes | None) -> Any:
            sent = request
            if body is not None:
                sent = request.copy()
                sent.prepare_headers(for_new_body(request.headers) | {"Content-Length": str(len(body))})
                sent.body = body
            with sending():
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
            response.raw = RelayedBody(relay(exchange, _decoded(source), resend), sources)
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
    """A chunked body gives each chunk as it comes, but any other would wait until the size asked for is full."""
    chunks: Iterator[bytes] = response.iter_content(_CHUNK if getattr(response.raw, "chunked", False) else 512)
    return chunks


HOOKS = [Patch("requests.sessions", "Session.send", _governed)]
