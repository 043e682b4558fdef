"""A throttle slows down guesses."""

import math
import threading
import time

from xybern.protocol.wire import Busy
from xybern.util.bounded_cache import BoundedCache


class Throttle:
    """Each source has `burst` tries, and gets one back every `seconds`."""

    def __init__(self, burst: int, seconds: float) -> None:
        self._allowance = (burst - 1) * seconds
        self._seconds = seconds
        self._clear_at = BoundedCache(100_000)
        self._lock = threading.Lock()

    def spend(self, source: str) -> None:
        """Spend before the try, so that many guesses cannot all pass before the first has failed."""
        with self._lock:
            now = time.monotonic()
            clear_at = max(now, self._clear_at.get(source, now))
            if (wait := math.ceil(clear_at - now - self._allowance)) > 0:
                raise Busy(f"There have been too many tries. Wait {wait} s.", wait)
            self._clear_at.put(source, clear_at + self._seconds)

    def refund(self, source: str) -> None:
        """Give back a try that was right."""
        with self._lock:
            if source in self._clear_at:
                self._clear_at[source] -= self._seconds
