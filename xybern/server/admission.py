"""A server bounds the requests that it holds at once, so that overload meets 429 and takes no more memory."""

from xybern.protocol.wire import Busy

MAX_REQUESTS = 1024
MAX_WATCHES = 10_000  # These requests only wait.
MAX_BYTES = 64 << 20
SMALL = 16 << 10  # A body of up to this size is quicker to work on at once than to hand over.


class Overloaded(Busy):
    """The server has not looked at the request."""


class ConcurrencyLimit:
    """This counts one workspace's small or large requests on one route, so a flood leaves the others open."""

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
