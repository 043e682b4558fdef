"""These servers handle each request of a connection in one call: `http.server`, `wsgiref` and aiohttp."""

from functools import wraps
from typing import Any

from xybern.adapters._core.contract import Function
from xybern.adapters.web import wsgi
from xybern.adapters.web.requests import CREDENTIALS, served, visitor
from xybern.gate.blocks import WebRequest
from xybern.gate.context import SCOPE


def http_request(handle: Function) -> Function:
    @wraps(handle)
    def handle_in_session(handler: Any) -> Any:
        with served(WebRequest(None)):
            return handle(handler)

    return handle_in_session


def noting_visitor(parse: Function) -> Function:
    """`http.server` reads a request only once it has begun to handle it."""

    @wraps(parse)
    def parse_and_note(handler: Any) -> Any:
        parsed, session = parse(handler), SCOPE.get().session
        if parsed and session is not None and session.request is not None and session.request.visitor is None:
            session.request.visitor = visitor(handler.command, handler.path, *map(handler.headers.get, CREDENTIALS))
        return parsed

    return parse_and_note


def wsgiref_request(run: Function) -> Function:
    @wraps(run)
    def run_in_session(handler: Any, /, application: Any) -> Any:
        with served(wsgi.request_of(getattr(handler, "base_env", {}))):
            return run(handler, application)

    return run_in_session


def aiohttp_request(handle: Function) -> Function:
    @wraps(handle)
    async def handle_in_session(protocol: Any, request: Any, /, *args: Any, **kwargs: Any) -> Any:
        with served(WebRequest(visitor(request.method, request.raw_path, *map(request.headers.get, CREDENTIALS)))):
            return await handle(protocol, request, *args, **kwargs)

    return handle_in_session
