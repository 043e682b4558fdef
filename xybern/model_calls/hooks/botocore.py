"""botocore, under boto3. A request is met before it is signed, and its reply before it is parsed."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any

from xybern.adapters._core.contract import Function, Patch
from xybern.model_calls.exchange import ModelExchange
from xybern.model_calls.hooks.sending import RelayedBody, as_bytes, begin, concerns
from xybern.model_calls.relay import relay
from xybern.util.steps import drive

_under_way: ContextVar[tuple[ModelExchange, Callable[[bytes], Any]] | None] = ContextVar("xybern_boto", default=None)


def _governed(send_request: Function) -> Function:
    @wraps(send_request)
    def governed(endpoint: Any, request: dict[str, Any], operation: Any) -> Any:
        exchange = None
        if (
            concerns(request["method"], request["url_path"])
            and operation.service_model.service_name == "bedrock-runtime"
        ):
            exchange = drive(begin(request["method"], request["url"], request["headers"], _read(request["body"])))
        if exchange is None:
            return send_request(endpoint, request, operation)
        request["headers"].update(exchange.headers)
        request["body"] = exchange.body or request["body"]
        token = _under_way.set((exchange, lambda body: endpoint.create_request(request | {"body": body}, operation)))
        try:
            return send_request(endpoint, request, operation)
        finally:
            _under_way.reset(token)

    return governed


def _relaying(send: Function) -> Function:
    @wraps(send)
    def relaying(endpoint: Any, request: Any) -> Any:
        response = send(endpoint, request)
        # Signing may fetch credentials, with a request of its own.
        if (found := _under_way.get()) is None or response.status_code >= 300 or "/model/" not in request.url:
            return response
        exchange, signed = found
        sources = [response.raw]

        def chunks(answer: Any) -> Iterable[bytes]:
            return answer.raw.stream() if request.stream_output else [answer.content]

        def resend(body: bytes) -> Iterable[bytes] | None:
            from botocore.exceptions import BotoCoreError

            with suppress(BotoCoreError):
                answer = send(endpoint, signed(body))
                sources.append(answer.raw)
                return chunks(answer) if answer.status_code < 300 else None
            return None

        headers = response.headers.copy()
        if exchange.enforcing:
            headers.pop("content-length", None)
        body = RelayedBody(relay(exchange, chunks(response), resend), sources)
        return type(response)(response.url, response.status_code, headers, body)

    return relaying


def _read(body: Any) -> bytes:
    if not hasattr(body, "seek"):
        return as_bytes(body)
    at, content = body.tell(), body.read()
    body.seek(at)
    return as_bytes(content)


HOOKS = [
    Patch("botocore.endpoint", "Endpoint._send_request", _governed),
    Patch("botocore.endpoint", "Endpoint._send", _relaying),
]
