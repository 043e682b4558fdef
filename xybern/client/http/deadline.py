"""A whole request has one deadline. Libraries time each read instead, which a slow trickle never exceeds."""

import selectors
import socket
import ssl
import time
from contextlib import suppress

from xybern.client.http.exchange import Interrupted


class DeadlineSocket:
    """Every wait on this socket ends at `deadline`, and a wait to read also ends when `wakeup` has data."""

    def __init__(self, inner: socket.socket) -> None:
        self.inner = inner
        self.deadline = 0.0
        self.wakeup: socket.socket | None = None
        self.late_bytes = 0  # So many bytes that have already arrived may be read after the deadline.

    def sendall(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            self.inner.settimeout(time_left(self.deadline))
            rest = rest[self.inner.send(rest) :]

    def recv(self, size: int) -> bytes:
        while self.wakeup is not None or self.late_bytes > 0:
            # Reading comes first, because TLS may hold data already, and what wakes us may be only a session ticket.
            self.inner.settimeout(0)
            with suppress(BlockingIOError, ssl.SSLWantReadError):
                data = self.inner.recv(size)
                self.late_bytes -= len(data)
                return data
            if self.wakeup is None:
                break
            self._wait_for_either(self.wakeup)
        self.inner.settimeout(time_left(self.deadline))
        return self.inner.recv(size)

    def has_data(self) -> bool:
        """It takes what it finds. urllib3's own test remembers `select.poll`, which eventlet may have removed."""
        try:
            self.inner.settimeout(0)
            self.inner.recv(1)
        except OSError as error:
            return not isinstance(error, BlockingIOError | ssl.SSLWantReadError)
        return True

    def _wait_for_either(self, wakeup: socket.socket) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self.inner, selectors.EVENT_READ)
            selector.register(wakeup, selectors.EVENT_READ)
            if [key.fileobj for key, _ in selector.select(time_left(self.deadline))] == [wakeup]:
                raise Interrupted


def time_left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError("timed out")
    return left
