"""Each web request has a scope of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from xybern.gate.blocks import WebRequest
from xybern.gate.context import SCOPE, Chain, Origin, Scope, Session, within
from xybern.model.names import random_id
from xybern.model.record import sha256

CREDENTIALS = ("authorization", "cookie", "x-api-key")  # the headers that tell one visitor from another


def visitor(*parts: object) -> str:
    """`parts` are the request's method, its target and its credentials."""
    return sha256(ascii(parts).encode())


def scope_for(request: WebRequest) -> Scope:
    """Nothing is taken from the context that the server happens to run in, which may be an earlier request's."""
    return Scope(session=Session(random_id("req"), Origin.REQUEST, None, request), chain=Chain())


def scope_in_app(request: WebRequest, called_directly: bool) -> Scope:
    """An application may be called by a server, or else by middleware, another application, a test or a tool."""
    outer = SCOPE.get()
    if outer.active_call is not None and outer.active_call.points:  # the tool's grants go with it
        return replace(outer, session=outer.session or scope_for(request).session)
    block = outer.session.block if outer.session else None
    if block is not None and block.is_open() and (called_directly or block.opened_here()):
        return outer
    return scope_for(request)


@contextmanager
def served(request: WebRequest) -> Iterator[None]:
    with request, within(scope_for(request)):
        yield
