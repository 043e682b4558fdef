"""ASGI applications, whose one call covers the response's body and any background tasks."""

from functools import wraps
from typing import Any

from xybern.adapters._core.contract import Function
from xybern.adapters.web.requests import CREDENTIALS, scope_in_app, visitor
from xybern.gate.blocks import WebRequest
from xybern.gate.context import SCOPE, within

_CREDENTIALS = {name.encode() for name in CREDENTIALS}


def in_session(call: Function) -> Function:
    @wraps(call)
    async def call_in_session(app: Any, /, scope: dict[str, Any], receive: Any, send: Any) -> Any:
        if scope["type"] == "lifespan":
            return await call(app, scope, receive, send)
        request = WebRequest(_visitor(scope), streams=scope["type"] == "http")
        with request, within(scope_in_app(request, _called_directly(app, scope))):
            return await call(app, scope, receive, send)

    return call_in_session


def _visitor(scope: dict[str, Any]) -> str:
    headers = scope.get("headers")
    listed = headers if isinstance(headers, list | tuple) else ()  # reading an iterator would leave it empty
    credentials = [(name, value) for name, value in listed if bytes(name) in _CREDENTIALS]
    return visitor(scope.get("method"), scope.get("path"), scope.get("query_string"), credentials)


def _called_directly(app: object, scope: dict[str, Any]) -> bool:
    """This is true for an application that is mounted in another, and for one that a client in this process calls."""
    if "router" in scope or scope.get("app", app) is not app:
        return True
    session = SCOPE.get().session
    from_server = "spec_version" in scope.get("asgi", ())
    return not from_server and session is not None and session.request is None
