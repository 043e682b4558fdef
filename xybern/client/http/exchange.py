"""An exchange ends in one of these. They are apart from `connection.py`, so that they do not import urllib3."""

from typing import NamedTuple


class ServerResponse(NamedTuple):
    status: int
    body: bytes = b""
    retry_after: float = 0.0  # This is in seconds.
    location: str = ""


class Interrupted(Exception):
    """Another thread asked for the wait to end."""
