"""A throttle slows down guesses."""

import math
import threading
import time

from xybern.protocol.wire import Busy

_MAX_REMEMBERED = 100_000


class Throttle:
    """Each source has `burst` tries, and gets one back every `seconds`."""

    def __init__(self, burst: int, seconds: float) -> None:
        self._allowance = (burst - 1) * seconds
        self._seconds = seconds
        self._clear_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def spend(self, source: str) -> None:
        """Spend before the try, so that many guesses cannot all pass before the first has failed."""
        with self._lock:
            now = time.monotonic()
            clear_at = max(now, self._clear_at.get(source, now))
            if (wait := math.ceil(clear_at - now - self._allowance)) > 0:
                raise Busy(f"There have been too many tries. Wait {wait} s.", wait)
            self._clear_at.pop(source, None)
            self._clear_at[source] = clear_at + self._seconds
            if len(self._clear_at) > _MAX_REMEMBERED:
                del self._clear_at[next(iter(self._clear_at))]

    def refund(self, source: str) -> None:
        """Give back a try that was right."""
        with self._lock:
            if source in self._clear_at:
                self._clear_at[source] -= self._seconds
