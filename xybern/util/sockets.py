"""The server and the bridges open their ports here."""

import socket

from xybern.exceptions import ConfigError


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """Give the socket, and the host and port at which this machine reaches it, as a URL writes them."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return listener, f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
