"""urllib3 makes each connection to a server. Its pools are not used, since they cannot keep to a deadline."""

import encodings.idna  # noqa: F401 (a name's first look-up would import it, and a fork could cut that in half)
import http.client
import io
import re
import socket
import ssl
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult

from xybern.client.http import isolated
from xybern.client.http.deadline import DeadlineSocket, time_left
from xybern.client.http.exchange import OutgoingRequest, ServerResponse
from xybern.client.http.proxies import PORTS, proxy_for
from xybern.client.http.trust import tls_context
from xybern.exceptions import ConfigError
from xybern.util import background
from xybern.util.retry_after import seconds_to_wait

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

_BROKEN_OFF = (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError)
_EARLY_REFUSAL_BYTES = 1 << 16


class ServerConnection:
    """It raises OSError for what is an outage, and ConfigError for anything else."""

    def __init__(self, url: SplitResult, deadline: float) -> None:
        self._http = _unconnected(url, time_left(deadline))
        self._http.response_class = _FinalResponse
        try:
            # Nobody waits long for a thread of ours, and joining another would put it in `threading`'s list.
            if url.scheme == "https" and background.current() is None:
                _connect(self._http, deadline)
            else:
                self._http.connect()
        except Exception as error:
            raise _translated(error) from None
        connected = self._http.sock
        if isinstance(connected, isolated.ssltransport.SSLTransport):  # Inside a proxy's TLS, the outer socket waits.
            self._socket = DeadlineSocket(connected.socket)
            connected.socket = self._socket  # type: ignore[assignment]
        else:
            self._socket = connected = DeadlineSocket(connected)
        self._http.sock = self._stream = _Stream(connected)
        self.last_used = time.monotonic()

    @property
    def is_usable(self) -> bool:
        """Whatever arrives between requests is the server's goodbye, such as a 408."""
        return not self._http.is_closed and not self._socket.has_data()

    def exchange(self, request: OutgoingRequest, deadline: float, wakeup: socket.socket | None) -> ServerResponse:
        """Send a request and read its response. Until that begins, data on `wakeup` interrupts the wait."""
        self._socket.deadline, self._socket.wakeup = deadline, wakeup
        self._http.request(request.method, request.path, request.body, request.headers, preload_content=False)
        try:
            self._stream.send_request()
        except OSError:  # A server may refuse, and stop reading, before the end of a long request.
            self._socket.late_bytes = _EARLY_REFUSAL_BYTES
        try:
            response = self._http.getresponse()
            self._socket.wakeup = None
            return _read(response)
        except _CutShortRefusal as refusal:
            return ServerResponse(refusal.args[0])
        except Exception as error:
            raise _translated(error) from None
        finally:
            self.last_used = time.monotonic()

    def close(self) -> None:
        self._socket.inner.close()


class _Stream(io.RawIOBase):
    """urllib3 takes this for its socket. Timeouts and closing are left to `ServerConnection`."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._unsent: list[bytes] = []

    def sendall(self, data: bytes) -> None:
        self._unsent.append(data)

    def send_request(self) -> None:
        """The head and the body go in one packet, which wakes the server once."""
        request, self._unsent = b"".join(self._unsent), []
        self._source.sendall(request)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readinto(self, buffer: Any) -> int:
        data = self._source.recv(min(len(buffer), 1 << 16))
        buffer[: len(data)] = data
        return len(data)

    def readable(self) -> bool:
        return True

    def settimeout(self, seconds: float) -> None:
        pass

    def close(self) -> None:
        pass


class _CutShortRefusal(Exception):
    """A refusal's status arrived, but not the end of its headers."""


class _FinalResponse(http.client.HTTPResponse):
    def begin(self) -> None:
        """Of the interim responses that RFC 9110 has a client read past, `http.client` knows only 100."""
        try:
            super().begin()
            while 101 < self.status < 200:
                self.headers = None  # type: ignore[assignment]
                super().begin()
        except OSError:
            if isinstance(self.status, int) and self.status >= 300:
                raise _CutShortRefusal(self.status) from None
            raise


def _unconnected(url: SplitResult, timeout: float) -> isolated.connection.HTTPConnection:
    host, port = url.hostname or "", url.port or PORTS[url.scheme]
    if url.scheme == "http":  # Plain HTTP is only for loopback, which needs no proxy and no name look-up.
        return isolated.connection.HTTPConnection(host, port, timeout=timeout)
    if (proxy := proxy_for(host, port)) is None:
        return isolated.connection.HTTPSConnection(host, port, timeout=timeout, ssl_context=tls_context())
    context = tls_context()
    config = isolated.connection.ProxyConfig(context, False, None, None)
    tunnel = isolated.connection.HTTPSConnection(
        proxy.host, proxy.port, timeout=timeout, ssl_context=context, proxy_config=config
    )
    tunnel.set_tunnel(host, port, proxy.headers, proxy.scheme)
    return tunnel


def _connect(connection: isolated.connection.HTTPConnection, deadline: float) -> None:
    """It connects on a thread, because looking a name up has no timeout."""
    outcome: list[Exception | None] = []

    def run() -> None:
        try:
            connection.connect()
            time_left(deadline)  # Nobody is waiting once the time is up.
            outcome.append(None)
        except Exception as error:
            with suppress(OSError):
                connection.close()
            outcome.append(error)

    thread = threading.Thread(target=run, name="xybern-connect", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # The interpreter is shutting down, and waits for the last delivery only briefly.
        run()
    while not outcome:
        thread.join(time_left(deadline))
    if outcome[0] is not None:
        raise outcome[0]


def _read(response: "BaseHTTPResponse") -> ServerResponse:
    if response.status < 300:
        return ServerResponse(response.status, response.read())
    body, headers = b"", response.headers
    with suppress(isolated.exceptions.HTTPError):  # A refusal counts even if it is cut short.
        body = response.read()
    return ServerResponse(
        response.status, body, seconds_to_wait(headers.get("retry-after", "")), headers.get("location", "")
    )


def _translated(error: Exception) -> Exception:
    """Only a failure to get through is an OSError. Whoever answers in the server's place must not cause an outage."""
    if isinstance(error, isolated.exceptions.DecodeError):
        return ConfigError("The server's answer is compressed, and cannot be decompressed")
    if isinstance(error, isolated.exceptions.LocationParseError):
        return ConfigError(str(error))
    if isinstance(error, isolated.exceptions.HTTPError):
        cause = error.__cause__
        return cause if isinstance(cause, OSError) else ConnectionResetError("the connection was closed")
    if isinstance(error, ssl.SSLError) and not isinstance(error, _BROKEN_OFF):
        return ConfigError(
            f"The server or its proxy did not prove who it is: {error}. SSL_CERT_FILE names a private CA."
        )
    if refused := re.match(r"Tunnel connection failed: ([1-4]\d\d)", str(error)):
        return ConfigError(f"The proxy answered {refused[1]}. Check HTTPS_PROXY, or name the server in NO_PROXY.")
    if isinstance(error, http.client.HTTPException) and not isinstance(error, OSError):
        return ConfigError("The server's address is answered by something that does not speak HTTP")
    return error
