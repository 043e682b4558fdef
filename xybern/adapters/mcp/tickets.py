"""This gets a scope from a client to a server in the same process, over transports that context variables do not cross.

While this process serves MCP, each call that it sends carries a random ticket in `_meta`, which is good once and only
while the call lasts. A server here takes it out before the program sees the request. Matching on name and arguments
instead would let an outside caller ride on a decision that was made for someone else.
"""

import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any

from xybern.adapters import Function
from xybern.adapters.toolkit.calls import random_id, sha256
from xybern.adapters.toolkit.runs import SCOPE, Origin, Scope, Session

KEY = "xybern/call"

_in_flight: dict[tuple[str, str], Scope] = {}
_serving = False


def serving() -> bool:
    return _serving


def note_serving(start: Function) -> Function:
    """This is for a function that starts a server, of whatever kind."""

    @wraps(start)
    def noting(*args: Any, **kwargs: Any) -> Any:
        _begin_serving()
        return start(*args, **kwargs)

    @wraps(start)
    async def noting_async(*args: Any, **kwargs: Any) -> Any:
        return await noting(*args, **kwargs)

    return noting_async if inspect.iscoroutinefunction(start) else noting


@contextmanager
def issued(name: str) -> Iterator[str]:
    ticket = os.urandom(16).hex()
    _in_flight[ticket, name] = SCOPE.get()
    try:
        yield ticket
    finally:
        _in_flight.pop((ticket, name), None)


def attached(params: Mapping[str, Any], ticket: str) -> dict[str, Any]:
    return {**params, "_meta": {**(params.get("_meta") or {}), KEY: ticket}}


def scope_of(ticket: object, name: object, web_request: Any) -> Scope:
    """A request is in its sender's scope if that is here, or else over HTTP in a session of the client's own."""
    _begin_serving()
    if isinstance(ticket, str) and isinstance(name, str) and (sender := _in_flight.pop((ticket, name), None)):
        return sender
    scope = SCOPE.get()
    if web_request is None:
        return scope
    if scope.session is not None and scope.session.origin in (Origin.BLOCK, Origin.EXPLICIT):
        return Scope(session=scope.session, chain=scope.chain)
    known = web_request.headers.get("mcp-session-id") or web_request.query_params.get("session_id")
    # Whoever knows the server's own id can use the session, so it stays out of the ledger.
    id = f"mcp_{sha256(known.encode())[:16]}" if known else random_id("ses")
    return Scope(session=Session(id, Origin.REQUEST))


def _begin_serving() -> None:
    global _serving
    _serving = True
