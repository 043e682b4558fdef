"""WSGI applications, whose response may go on running code while the server reads and closes it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import wraps
from typing import Any

from xybern.adapters._core.contract import Function
from xybern.adapters.web.requests import CREDENTIALS, scope_in_app, visitor
from xybern.gate.blocks import WebRequest
from xybern.gate.context import SCOPE, Scope, within

_ASKED = ("REQUEST_METHOD", "PATH_INFO", "QUERY_STRING", *(f"HTTP_{n.upper().replace('-', '_')}" for n in CREDENTIALS))


def request_of(environ: dict[str, Any]) -> WebRequest:
    return WebRequest(visitor(*map(environ.get, _ASKED)))


def in_session(call: Function) -> Function:
    @wraps(call)
    def call_in_session(app: Any, /, environ: dict[str, Any], start_response: Any) -> Any:
        request = request_of(environ)
        scope = scope_in_app(request, called_directly="SERVER_SOFTWARE" not in environ)
        try:
            with within(scope):
                response = call(app, environ, start_response)
                scope = SCOPE.get()  # The framework may have named the user.
        except BaseException:
            request.close()
            raise
        if _may_run_code(response, environ):
            return _Body(response, scope, request)
        request.close()
        return response

    return call_in_session


def _may_run_code(response: object, environ: dict[str, Any]) -> bool:
    """Servers know lists and files by their type, and send them differently, so those must stay as they are."""
    file_wrapper = environ.get("wsgi.file_wrapper")
    if isinstance(file_wrapper, type) and isinstance(response, file_wrapper):
        return False
    if isinstance(response, list | tuple) or hasattr(response, "fileno"):
        return False
    return bool(getattr(response, "streaming", True))  # Django's responses say so themselves


class _Body:
    """The server's thread is in the request's scope for each step, and never between them."""

    def __init__(self, response: Any, scope: Scope, request: WebRequest) -> None:
        self._response, self._scope, self._request = response, scope, request
        self._parts: Iterator[bytes] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._response, name)

    def __iter__(self) -> _Body:
        return self

    def __next__(self) -> Any:
        if self._parts is None:
            self._parts = self._step(iter, self._response)
        return self._step(next, self._parts)

    def close(self) -> None:
        with self._request:
            if hasattr(self._response, "close"):
                self._step(self._response.close)

    def _step(self, function: Function, *arguments: Any) -> Any:
        with within(self._scope):
            try:
                return function(*arguments)
            finally:
                self._scope = SCOPE.get()  # a generator may have opened a session, which its next step is still in
