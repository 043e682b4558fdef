"""Connecting over HTTPS. A hook does so for every tool call, so nothing is loaded before it is needed."""

import os
import socket
import ssl
import sys
import threading
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from urllib.parse import SplitResult, unquote, urlsplit

from xybern.config import is_loopback
from xybern.exceptions import ConfigError
from xybern.model import forks

TimeLeft = Callable[[], float]  # raises TimeoutError once there is none


def connect(host: str, port: int, left: TimeLeft) -> socket.socket:
    """On a thread, because looking a name up has no timeout."""
    dial = partial(_dial, host, port, _proxy_for(host, port), left)
    outcome: list[socket.socket | Exception] = []

    def run() -> None:
        try:
            outcome.append(_secured(host, dial))
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=run, name="xybern-connect", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # the interpreter is shutting down, and waits for the last delivery only briefly
        run()
    while not outcome:
        thread.join(left())
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def _secured(host: str, dial: Callable[[], socket.socket]) -> socket.socket:
    bundle = os.environ.get("SSL_CERT_FILE") or os.environ.get("REQUESTS_CA_BUNDLE") or None
    try:
        if bundle is None and not _trusting.cache_info().currsize and (usual := _trusting_the_systems_folder()):
            with suppress(ssl.SSLCertVerificationError):
                return usual.wrap_socket(dial(), server_hostname=host)
        return _trusting(bundle).wrap_socket(dial(), server_hostname=host)
    except ssl.SSLEOFError:
        raise
    except ssl.SSLError as error:  # no outage: someone may be standing in for the server
        raise ConfigError(f"{host} did not prove who it is: {error}. SSL_CERT_FILE names a private CA.") from None


@cache
def _trusting_the_systems_folder() -> ssl.SSLContext | None:
    """Some of the roots that `_trusting` has. Of a folder only the one that is needed is read, which saves 30 ms."""
    folder = ssl.get_default_verify_paths().capath
    return ssl.create_default_context(capath=folder) if folder else None


@cache
def _trusting(bundle: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=bundle)
    except OSError as error:
        raise ConfigError(f"The certificates in {bundle} cannot be loaded: {error}") from None
    if bundle is None:
        with forks.delayed():  # a child must not inherit half an import
            import certifi

            context.load_verify_locations(certifi.where())  # some Pythons come with no roots of their own
    return context


def _proxy_for(host: str, port: int) -> SplitResult | None:
    may_have_one = sys.platform in ("darwin", "win32") or "https_proxy" in map(str.lower, os.environ)
    if is_loopback(host) or not may_have_one:
        return None
    with forks.delayed():
        from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get("https")
    if not proxy or proxy_bypass(f"{host}:{port}"):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _dial(host: str, port: int, proxy: SplitResult | None, left: TimeLeft) -> socket.socket:
    if proxy is None:
        return socket.create_connection((host, port), left())
    from http.client import HTTPConnection

    tunnel = HTTPConnection(proxy.hostname or "", proxy.port or 80, timeout=left())
    login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
    tunnel.set_tunnel(host, port, {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {})
    tunnel.connect()
    assert tunnel.sock is not None
    return tunnel.sock
