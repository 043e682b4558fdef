"""How an exchange can end. These are apart from `connection.py`, so that naming them does not import urllib3."""

from typing import NamedTuple


class ServerResponse(NamedTuple):
    status: int
    body: bytes = b""
    retry_after: float = 0.0  # seconds
    location: str = ""


class Interrupted(Exception):
    """Another thread asked for the wait to end."""
