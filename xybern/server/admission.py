"""Bounding the requests that a server holds at once, so that overload is met with 429 and not with more memory."""

from xybern.protocol.wire import Busy

MAX_REQUESTS = 1024
MAX_WATCHES = 10_000  # which only wait
MAX_BYTES = 64 << 20


class Overloaded(Busy):
    """The server has not looked at the request."""


class ConcurrencyLimit:
    """One workspace's requests in progress on one route. A flood in one lane leaves the others open."""

    def __init__(self) -> None:
        self._requests = self._bytes = 0

    def enter(self, size: int, most: int) -> None:
        if self._requests >= most or self._bytes + size > MAX_BYTES:
            raise Overloaded("The server has too many requests in progress")
        self._requests += 1
        self._bytes += size

    def leave(self, size: int) -> None:
        self._requests -= 1
        self._bytes -= size
