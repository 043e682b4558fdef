"""DSPy sends with an HTTP client of its own, which is part of the library lm15."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from typing import Any

from xybern.adapters._core.contract import Function, Patch
from xybern.model_calls.exchange import ModelExchange
from xybern.model_calls.hooks.sending import begin, concerns, for_new_body
from xybern.model_calls.relay import arelay, relay
from xybern.util.steps import Steps, adrive, at_once, drive


def _governed(send: Function) -> Function:
    @wraps(send)
    def governed(transport: Any, request: Any) -> Any:
        if (exchange := drive(_begin(request))) is None:
            return send(transport, request)

        def resend(body: bytes) -> Iterator[bytes] | None:
            with suppress(Exception):
                answer = send(transport, _rewritten(request, body, exchange))
                if answer.status < 300:
                    return iter(answer)  # type: ignore[no-any-return]
                answer.close()
            return None

        response = send(transport, _rewritten(request, exchange.body, exchange))
        if response.status < 300:
            response._chunks = relay(exchange, response._chunks, resend)
        return response

    return governed


def _agoverned(send: Function) -> Function:
    @wraps(send)
    async def governed(transport: Any, request: Any) -> Any:
        if (exchange := await adrive(_begin(request))) is None:
            return await send(transport, request)

        async def resend(body: bytes) -> AsyncIterator[bytes] | None:
            with suppress(Exception):
                answer = await send(transport, _rewritten(request, body, exchange))
                if answer.status < 300:
                    return aiter(answer)  # type: ignore[no-any-return]
                await answer.aclose()
            return None

        response = await send(transport, _rewritten(request, exchange.body, exchange))
        if response.status < 300:
            response._chunks = arelay(exchange, response._chunks, resend)
        return response

    return governed


def _begin(request: Any) -> Steps[ModelExchange | None]:
    if not concerns(request.method, request.url.partition("?")[0]):
        return at_once(None)
    return begin(request.method, request.url, dict(request.headers), request.body)


def _rewritten(request: Any, body: bytes | None, exchange: ModelExchange) -> Any:
    if body is None and not exchange.headers:
        return request
    headers = for_new_body(dict(request.headers)) | exchange.headers
    return replace(request, headers=list(headers.items()), body=body or request.body)


HOOKS = [
    Patch("dspy._vendor.lm15.transports._sync", "StdlibTransport.stream", _governed),
    Patch("dspy._vendor.lm15.transports._async", "StdlibAsyncTransport._do_stream", _agoverned),
]
