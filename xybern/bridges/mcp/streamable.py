"""Both ways of reaching a server on streamable HTTP need these parts."""

import base64
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2

from xybern.bridges.mcp import messages
from xybern.bridges.mcp.catalog import Catalog
from xybern.bridges.mcp.messages import Message, member, params_of

SESSION = "mcp-session-id"
EVENT_STREAM = "text/event-stream"
POSTED = {"content-type": "application/json", "accept": f"application/json, {EVENT_STREAM}"}

_TIMEOUT = httpx2.Timeout(10, read=None)  # A tool may take as long as it likes.
_MAX_REDIRECTS = 3
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")


class Upstream:
    """`headers` are added to every request."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self.url = httpx2.URL(url)
        self._headers = headers | {"accept-encoding": "identity"}
        self._client = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None))

    @asynccontextmanager
    async def exchange(self, method: str, headers: Any, body: bytes | None) -> AsyncIterator[httpx2.Response]:
        """Redirects are followed here, and only within the server: a client that followed one would leave us out."""
        url, headers = self.url, httpx2.Headers(headers)
        headers.update(self._headers)
        for _ in range(_MAX_REDIRECTS):
            # The client's own `build_request` would give one caller's cookies to the next.
            request = httpx2.Request(method, url, headers=headers, content=body)
            request.extensions["timeout"] = _TIMEOUT.as_dict()
            response = await self._client.send(request, stream=True)
            try:
                if not response.has_redirect_location:
                    yield response
                    return
            finally:
                await response.aclose()
            url = url.join(response.headers["location"])
            if (url.scheme, url.netloc) != (self.url.scheme, self.url.netloc):
                break
        raise httpx2.TooManyRedirects(f"it redirects to {url.scheme}://{url.netloc.decode()}{url.path}")


class ServerEvent:
    """This is a server-sent event, or a comment, as the lines that it came as."""

    def __init__(self, lines: list[bytes]) -> None:
        self.lines = lines
        self.data = b"\n".join(self._values(b"data"))
        self.id = b"".join(self._values(b"id")[-1:])
        retries = [value for value in self._values(b"retry") if value.isdigit()]
        self.retry = float(retries[-1]) / 1000 if retries else None  # A client waits this many seconds to reconnect.

    def carrying(self, data: bytes | None) -> bytes:
        if data is self.data:
            return b"".join(self.lines)
        others = (line for line in self.lines if line.strip() and _field(line)[0] != b"data")
        return b"".join(others) + event_of(data or b"")

    def _values(self, name: bytes) -> list[bytes]:
        return [value for field, value in map(_field, self.lines) if field == name]


def is_stream(response: httpx2.Response) -> bool:
    kind = response.headers.get("content-type", "").lower()
    if EVENT_STREAM in kind and "json" in kind:  # The client must read it as we do.
        response.headers["content-type"] = EVENT_STREAM
    return EVENT_STREAM in kind


async def events(response: httpx2.Response) -> AsyncIterator[ServerEvent]:
    """An event that the stream ends in the middle of is dropped, as a client would drop it."""
    lines: list[bytes] = []
    unfinished = bytearray()
    async for chunk in response.aiter_bytes():
        unfinished += chunk
        if b"\n" not in chunk and b"\r" not in chunk:
            continue
        found = bytes(unfinished).splitlines(keepends=True)
        unfinished = bytearray(b"" if found[-1].endswith(b"\n") else found.pop())
        for line in found:
            lines.append(line)
            if not line.strip(b"\r\n") or lines[0].startswith(b":"):
                yield ServerEvent(lines)
                lines = []


def event_of(data: bytes) -> bytes:
    return b"".join(b"data: " + line + b"\n" for line in data.splitlines()) + b"\n"


def unreachable(error: Exception) -> str:
    return f"The server cannot be reached: {str(error) or type(error).__name__}"


def mirrored(message: Message, catalog: Catalog) -> dict[str, str]:
    """Give the headers in which the newer generation repeats parts of a request, before they are wrapped."""
    method, params = str(message.get("method")), params_of(message)
    headers = {"mcp-method": method} if "method" in message else {}
    if isinstance(name := params.get(_NAMED_BY.get(method, "")), str):
        headers["mcp-name"] = name
        if messages.is_call(message) and (tool := catalog.tools.get(name)):
            headers.update(_parameters(member(tool.definition, "inputSchema"), params.get("arguments")))
    return headers


def wrapped(value: str) -> str:
    plain = value.isascii() and value.isprintable() and value == value.strip() and not _WRAPPED.fullmatch(value)
    return value if plain else _in_base64(value)


def says(header: str, value: str) -> bool:
    return header in (wrapped(value), _in_base64(value))


def _in_base64(value: str) -> str:
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


def _parameters(schema: Message, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name in member(schema, "properties"):
            yield from _parameters(member(schema["properties"], name), value.get(name))
    elif isinstance(token := schema.get("x-mcp-header"), str) and isinstance(value, str | int):
        yield f"mcp-param-{token.lower()}", str(value).lower() if isinstance(value, bool) else str(value)


def _field(line: bytes) -> tuple[bytes, bytes]:
    name, _, value = line.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n").partition(b":")
    return name, value.removeprefix(b" ")
