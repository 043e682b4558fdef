"""HTTP/1.1 exchanges under one deadline. General clients time each read instead, and cost twice a whole decision."""

import os
import selectors
import socket
import threading
import time
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, unquote, urlsplit

import httptools

from xybern.config import is_loopback
from xybern.exceptions import ConfigError
from xybern.model import forks

if TYPE_CHECKING:
    import ssl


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
        connection = _connect_in_time(host, url.port or 443, deadline)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _wait_for_either(connection: socket.socket, bell: socket.socket, deadline: float) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        selector.register(bell, selectors.EVENT_READ)
        if [key.fileobj for key, _ in selector.select(_left(deadline))] == [bell]:
            raise Interrupted


def _connect_in_time(host: str, port: int, deadline: float) -> socket.socket:
    """On a thread, because looking a name up has no timeout."""
    with forks.delayed():
        from concurrent.futures import Future

        context, proxy = _tls(), _proxy_for(host, port)
    made: Future[socket.socket] = Future()

    def run() -> None:
        try:
            made.set_result(_connect_securely(host, port, context, proxy, deadline))
        except Exception as error:
            made.set_exception(error)

    thread = threading.Thread(target=run, name="xybern-connect", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # the interpreter is shutting down, and waits for the last delivery only briefly
        run()
    return made.result(_left(deadline))


def _connect_securely(
    host: str, port: int, context: "ssl.SSLContext", proxy: SplitResult | None, deadline: float
) -> socket.socket:
    import http.client
    import ssl
    from base64 import b64encode

    first = (host, port) if proxy is None else (proxy.hostname or "", proxy.port or 80)
    client = http.client.HTTPSConnection(*first, timeout=_left(deadline), context=context)
    if proxy is not None:
        login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
        client.set_tunnel(host, port, {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {})
    try:
        client.connect()
    except ssl.SSLEOFError:
        raise
    except ssl.SSLError as error:  # no outage: someone may be standing in for the server
        raise ConfigError(f"{host} did not prove who it is: {error}. SSL_CERT_FILE names a private CA.") from None
    assert client.sock is not None
    return client.sock


def _proxy_for(host: str, port: int) -> SplitResult | None:
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get("https")
    if not proxy or is_loopback(host) or proxy_bypass(f"{host}:{port}"):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _tls() -> "ssl.SSLContext":
    return _trusting(os.environ.get("SSL_CERT_FILE") or os.environ.get("REQUESTS_CA_BUNDLE"))


@cache
def _trusting(bundle: str | None) -> "ssl.SSLContext":
    import ssl

    import certifi

    try:
        context = ssl.create_default_context(cafile=bundle)
    except OSError as error:
        raise ConfigError(f"The certificates in {bundle} cannot be loaded: {error}") from None
    if bundle is None:
        context.load_verify_locations(certifi.where())  # some Pythons come with no roots of their own
    return context


def _left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError("timed out")
    return left
