"""httpx and httpx2, which the SDKs of OpenAI, Anthropic, Google and most others send with."""

import sys
from functools import partial, wraps
from typing import Any

from xybern.adapters._core.contract import Function, Patch
from xybern.model_calls.carrier import carrying
from xybern.model_calls.exchange import ModelExchange
from xybern.model_calls.hooks.sending import begin, concerns, for_new_body, sending
from xybern.model_calls.httpx_bodies import arelayed, relayed
from xybern.util.steps import adrive, drive


def _governed(package: str, send: Function) -> Function:
    httpx = sys.modules[package]

    @wraps(send)
    def governed(client: Any, request: Any, **options: Any) -> Any:
        exchange = None
        if concerns(request.method, request.url.path):
            with carrying():
                exchange = drive(begin(request.method, str(request.url), request.headers, request.read()))
        if exchange is None:
            return send(client, request, **options)

        def post(body: bytes | None) -> Any:
            with sending(str(request.url), body or request.content):
                return send(client, _rewritten(request, body, exchange), **options | {"stream": True})

        response = post(exchange.body)
        try:
            if response.is_success:
                response = relayed(httpx, exchange, response, post)
            if not options.get("stream"):
                response.read()
        except BaseException:
            response.close()
            raise
        return response

    return governed


def _agoverned(package: str, send: Function) -> Function:
    httpx = sys.modules[package]

    @wraps(send)
    async def governed(client: Any, request: Any, **options: Any) -> Any:
        exchange = None
        if concerns(request.method, request.url.path):
            with carrying():
                exchange = await adrive(begin(request.method, str(request.url), request.headers, await request.aread()))
        if exchange is None:
            return await send(client, request, **options)

        async def post(body: bytes | None) -> Any:
            with sending(str(request.url), body or request.content):
                return await send(client, _rewritten(request, body, exchange), **options | {"stream": True})

        response = await post(exchange.body)
        try:
            if response.is_success:
                response = await arelayed(httpx, exchange, response, post)
            if not options.get("stream"):
                await response.aread()
        except BaseException:
            await response.aclose()
            raise
        return response

    return governed


def _rewritten(request: Any, body: bytes | None, exchange: ModelExchange) -> Any:
    request.headers.update(exchange.headers)
    if body is None:
        return request
    headers = for_new_body(request.headers)
    return type(request)(request.method, request.url, headers=headers, content=body, extensions=request.extensions)


HOOKS = [
    Patch(f"{package}._client", f"{client}.send", partial(govern, package))
    for package in ("httpx", "httpx2")
    for client, govern in (("Client", _governed), ("AsyncClient", _agoverned))
]
