"""An exchange is made of these. They are apart from `connection.py`, so that they do not import urllib3."""

from collections.abc import Mapping
from typing import NamedTuple


class OutgoingRequest(NamedTuple):
    method: str
    path: str
    headers: Mapping[str, str]
    body: bytes


class ServerResponse(NamedTuple):
    status: int
    body: bytes = b""
    retry_after: float = 0.0  # This is in seconds.
    location: str = ""


class Interrupted(Exception):
    """Another thread asked for the wait to end."""
