"""HTTP/1.1 exchanges under one deadline. General clients time each read instead, and cost twice a whole decision."""

import selectors
import socket
import time
from contextlib import suppress
from urllib.parse import SplitResult

import httptools

from xybern.exceptions import ConfigError
from xybern.model import forks


class Interrupted(Exception):
    """Another thread asked for the wait to end."""


class Answer:
    """A response, filled in by the parser."""

    def __init__(self) -> None:
        self.status = 0
        self.retry_after = b""
        self.complete = False
        self.has_length = False
        self._parts: list[bytes] = []

    @property
    def body(self) -> bytes:
        return b"".join(self._parts)

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"retry-after":
            self.retry_after = value
        elif name in (b"content-length", b"transfer-encoding"):
            self.has_length = True

    def on_body(self, part: bytes) -> None:
        self._parts.append(part)

    def on_message_complete(self) -> None:
        self.complete = True


def exchange(connection: socket.socket, request: bytes, deadline: float, bell: socket.socket | None = None) -> Answer:
    """Until the response begins, data on `bell` interrupts the wait."""
    answer = Answer()
    connection.settimeout(_left(deadline))
    with suppress(ConnectionError):  # a server may refuse, and hang up, before it has read a long request
        connection.sendall(request)
    if bell is not None:
        _wait_for_either(connection, bell, deadline)
    try:
        _receive(connection, answer, deadline)
    except OSError:
        if answer.status < 300:  # a refusal counts even if it is cut short or never ends
            raise
    return answer


def _receive(connection: socket.socket, answer: Answer, deadline: float) -> None:
    parser = httptools.HttpResponseParser(answer)
    while not answer.complete:
        connection.settimeout(_left(deadline))
        data = connection.recv(1 << 16)
        try:
            parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise ConfigError("The server's address is answered by something that does not speak HTTP") from None
        answer.status = parser.get_status_code()
        if not data:
            if answer.status == 0 or answer.has_length:
                raise ConnectionResetError("the connection was closed")
            return


def connect(url: SplitResult, deadline: float) -> socket.socket:
    host = url.hostname or ""
    if url.scheme == "http":  # only on loopback, so there is no proxy and no name to look up
        connection = socket.create_connection((host, url.port or 80), _left(deadline))
    else:
        with forks.delayed():  # a child must not inherit half an import
            from xybern.client import tls

        connection = tls.connect(host, url.port or 443, lambda: _left(deadline))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _wait_for_either(connection: socket.socket, bell: socket.socket, deadline: float) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        selector.register(bell, selectors.EVENT_READ)
        if [key.fileobj for key, _ in selector.select(_left(deadline))] == [bell]:
            raise Interrupted


def _left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError("timed out")
    return left
