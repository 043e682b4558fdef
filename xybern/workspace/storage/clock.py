"""Deleting uses a cautious clock, since what is deleted while the time is wrongly ahead stays lost."""

import time

from xybern.workspace.storage.store import now_micros

KEPT_IDLE = 90 * 86400 * 1_000_000  # A session or chain is over after this many idle microseconds.
_DRIFT = 1_000_000
_PROBATION = 3600 * 1_000_000  # A jump forward must last this long.


class CautiousClock:
    """This is the wall clock, except that a jump forward counts only once it has lasted."""

    def __init__(self) -> None:
        self._offset = now_micros() - time.monotonic_ns() // 1000
        self._jumped: int | None = None

    def now(self) -> int:
        steady, wall = time.monotonic_ns() // 1000, now_micros()
        jumped = self._jumped = self._jumped or steady
        if wall - steady <= self._offset + _DRIFT or steady - jumped > _PROBATION:
            self._offset, self._jumped = wall - steady, None
        return steady + self._offset


cautious_now = CautiousClock().now
