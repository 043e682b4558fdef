"""This module finds which proxy the environment, or the system's settings, name for a server."""

import os
import sys
from base64 import b64encode
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from xybern.config.options import is_loopback
from xybern.exceptions import ConfigError
from xybern.util import forks

PORTS = {"http": 80, "https": 443}


class HttpProxy(NamedTuple):
    scheme: str
    host: str
    port: int
    headers: dict[str, str]


def proxy_for(host: str, port: int) -> HttpProxy | None:
    may_have_one = sys.platform in ("darwin", "win32") or "https_proxy" in map(str.lower, os.environ)
    if is_loopback(host) or not may_have_one:
        return None
    with forks.delayed():  # A child must not inherit half an import.
        from urllib.request import getproxies, proxy_bypass

    settings = getproxies()
    if "https" not in settings or proxy_bypass(f"{host}:{port}") or _is_in_networks(host, settings.get("no", "")):
        return None
    return _parsed(settings["https"])


def _is_in_networks(host: str, no_proxy: str) -> bool:
    for entry in no_proxy.split(","):
        with suppress(ValueError):  # One of the two is a name.
            if ip_address(host) in ip_network(entry.strip().strip("[]"), strict=False):
                return True
    return False


def _parsed(setting: str) -> HttpProxy:
    """The error never quotes the setting, which may hold a password."""
    with suppress(ValueError):
        url = urlsplit(setting if "://" in setting else f"http://{setting}")
        if url.scheme in PORTS and url.hostname and "@" not in url.path + url.query + url.fragment:
            login = b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}")).decode()
            headers = {"Proxy-Authorization": f"Basic {login}"} if url.username else {}
            return HttpProxy(url.scheme, url.hostname, url.port or PORTS[url.scheme], headers)
    raise ConfigError("HTTPS_PROXY must be an http:// or https:// URL, with any password in it percent-encoded")
