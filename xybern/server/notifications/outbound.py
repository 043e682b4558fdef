"""This module posts to a URL that an admin gave, without letting it reach the server's own network."""

import asyncio
import re
import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import httpx2

from xybern._version import __version__
from xybern.exceptions import ConfigError
from xybern.model.reports import DestinationKind
from xybern.util.retry_after import seconds_to_wait
from xybern.workspace.state.webhook_queue import Failure

Network = IPv4Network | IPv6Network

TIMEOUT = 15.0  # A whole attempt gets this many seconds.
_CONNECT_TIMEOUT = 5.0  # This is for each of a name's addresses.
_LONGEST_URL = 2000
_LONGEST_PAUSE = 3600.0
_OVERLOADED = (429, 502, 504)
_SLACK_REFUSALS = (400, 403, 404, 410)  # The first is about one message, and the others the webhook.
_LONGEST_CODE = 60
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Cloud platforms serve their metadata at these, which some versions of Python count as global.
_PLATFORMS = (ip_network("168.63.129.16/32"), ip_network("192.0.0.0/24"))

_tls = cache(ssl.create_default_context)


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
        return is_public(inner) if inner else address in _GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and not any(address in network for network in _PLATFORMS)


def check_address(address: str, scheme: str, allowed: Sequence[Network]) -> None:
    parsed = ip_address(address)
    if any(parsed in network for network in allowed):
        return
    if not is_public(parsed):
        raise ConfigError("Its address is an internal one. The operator can allow it: `xybern serve --notify-internal`")
    if scheme != "https":
        raise ConfigError("Use https: only addresses that the operator has allowed are sent plain http")


def check_url(text: str, allowed: Sequence[Network]) -> None:
    """Check a URL without looking up its name. The errors never quote it, since it may be a secret."""
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535 or len(text) > _LONGEST_URL:
        raise ConfigError("Give a whole URL, such as https://hooks.corp.example/xybern")
    if url.userinfo:
        raise ConfigError("Leave the name and password out of the URL. A webhook's receiver checks its signature.")
    with suppress(ValueError):  # The host is a name.
        check_address(url.host, url.scheme, allowed)


def host_of(url: str) -> str:
    return httpx2.URL(url).netloc.decode()


async def post(
    text: str, body: bytes, headers: dict[str, str], allowed: Sequence[Network], kind: DestinationKind = "webhook"
) -> Failure | None:
    try:
        async with asyncio.timeout(TIMEOUT):
            return await _post(httpx2.URL(text), body, headers, allowed, kind)
    except ConfigError as refusal:
        return Failure(str(refusal))
    except (TimeoutError, httpx2.TimeoutException):
        return Failure("It did not answer in time")
    except (socket.gaierror, UnicodeError):
        return Failure("Its name could not be looked up")
    except httpx2.ConnectError as error:
        return Failure(f"It could not be connected to: {error}")
    except (OSError, httpx2.TransportError):  # These may quote the answer.
        return Failure("It broke off, or did not answer in HTTP")


async def _post(
    url: httpx2.URL, body: bytes, headers: dict[str, str], allowed: Sequence[Network], kind: DestinationKind
) -> Failure | None:
    """The name is looked up once, and we connect to the very address that we checked."""
    name = url.raw_host.decode()
    found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    addresses = [str(info[4][0]) for info in found]
    for address in addresses:
        check_address(address, url.scheme, allowed)
    ours = {"host": url.netloc.decode(), "content-type": "application/json", "user-agent": f"xybern/{__version__}"}
    extensions = {"sni_hostname": name, "timeout": {"connect": _CONNECT_TIMEOUT}}

    async def post_to(address: str) -> Failure | None:
        at = url.copy_with(host=address)
        request = httpx2.Request("POST", at, content=body, headers=ours | headers, extensions=extensions)
        # A bare transport follows no redirect, uses no proxy, logs no URL and leaves the answer's body unread.
        async with httpx2.AsyncHTTPTransport(verify=_tls()) as transport:
            response = await transport.handle_async_request(request)
            return (kind == "slack" and await _refusal_by_slack(response)) or _judged(response)

    for address in addresses[:-1]:
        with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
            return await post_to(address)
    return await post_to(addresses[-1])


def _judged(response: httpx2.Response) -> Failure | None:
    if response.is_success:
        return None
    status = response.status_code
    why = f"It answered {status}" + (", and redirects are not followed" if response.is_redirect else "")
    pause = max(seconds_to_wait(response.headers.get("retry-after", "")), 5.0 if status in _OVERLOADED else 0.0)
    return Failure(why, gone=status == 410, pause=min(pause, _LONGEST_PAUSE))


async def _refusal_by_slack(response: httpx2.Response) -> Failure | None:
    """Slack's body is one word that says why. Any other is a go-between's, and is neither shown nor taken as final."""
    status, body = response.status_code, b""
    if status not in _SLACK_REFUSALS:
        return None
    async for chunk in response.aiter_raw():
        if len(body := body + chunk) > _LONGEST_CODE:
            return None
    if not re.fullmatch(rb"[a-z_]+", code := body.strip()):
        return None
    return Failure(f"It answered {status} ({code.decode()})", gone=status != 400, final=True)
