"""What the bridges that serve HTTP share."""

import socket
from typing import Any, Literal
from urllib.parse import urlsplit

import uvicorn

from xybern.config.options import is_loopback
from xybern.util import sockets

# These headers belong to one connection, or each side's HTTP library writes them for itself.
NOT_PASSED = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization te trailer transfer-encoding upgrade expect"
    b" host content-length".split()
)


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Give the socket and its URL."""
    listener, address = sockets.listen(host, port)
    return listener, f"http://{address}"


def server(app: Any, ws: Literal["none", "wsproto"] = "none") -> uvicorn.Server:
    quiet: dict[str, Any] = {"log_level": "warning", "server_header": False, "date_header": False}
    return uvicorn.Server(uvicorn.Config(app, lifespan="off", ws=ws, timeout_graceful_shutdown=1, **quiet))


def is_from_this_machine(origin: str | None) -> bool:
    """Only a browser names an origin."""
    try:
        return origin is None or is_loopback(urlsplit(origin).hostname or "")
    except ValueError:
        return False
