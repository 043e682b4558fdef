"""The address or name of the server that an MCP client has connected to."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import wraps
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from xybern.adapters._core.contract import Function
from xybern.model.record import sha256

UNNAMED = "an MCP server"

_by_stream: dict[int, str] = {}  # by the id of the stream that a client writes to, while its transport is open
_names: WeakKeyDictionary[object, str] = WeakKeyDictionary()  # by client


def of_url(url: object) -> str:
    """Its user and query may be credentials, so only their digest tells two such addresses apart."""
    parts = urlsplit(str(url))
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    return bare if bare == str(url) else f"{bare} ({sha256(str(url).encode())[:12]})"


def of_session(session: Any) -> str:
    return of_client(getattr(session, "_dispatcher", session))


def of_client(client: Any) -> str:
    """A client is what sends the requests: a session in 1.x of the SDK, and its dispatcher in 2.x."""
    return _by_stream.get(id(getattr(client, "_write_stream", None))) or _names.get(client, UNNAMED)


def name_of(client: Any) -> str:
    """This is what the server calls itself, or an empty text until it has said."""
    return _names.get(getattr(client, "_dispatcher", client), "")


def note_name(client: object, name: object) -> None:
    if isinstance(name, str):
        _names[client] = name


def noting(connect: Function) -> Function:
    """This is for a transport, whose first parameter is a URL or a command."""

    @wraps(connect)
    @asynccontextmanager
    async def connect_and_note(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        where: Any = args[0] if args else kwargs.get("url") or kwargs.get("server")
        async with connect(*args, **kwargs) as streams:
            _by_stream[id(streams[1])] = (
                " ".join([where.command, *where.args]) if hasattr(where, "command") else of_url(where)
            )
            try:
                yield streams
            finally:
                _by_stream.pop(id(streams[1]), None)

    return connect_and_note
