"""Checking an agent's signature costs more than ten records' hashes, so every core takes a share."""

import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from xybern.ledger.statements import is_signed_by_agent
from xybern.model.record import Record

Placed = tuple[int, Record]  # A record comes with its position.

_LOT = 512
_THREADS = min(os.cpu_count() or 1, 16)


class Signatures:
    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._lot: list[Placed] = []
        self._checking: deque[Future[Placed | None]] = deque()
        self._forged: Placed | None = None
        self._pool = ThreadPoolExecutor(_THREADS, "xybern-verify")

    def add(self, position: int, record: Record) -> None:
        self._lot.append((position, record))
        if len(self._lot) == _LOT:
            self._hand_over(leave=2 * _THREADS)

    def first_forged(self) -> Placed | None:
        """Wait for every check, and give the first forged record. No more can be added."""
        if self._lot or self._checking:
            self._hand_over(leave=0)
        self._pool.shutdown()
        return self._forged

    def _hand_over(self, leave: int) -> None:
        self._checking.append(self._pool.submit(self._check, self._lot))
        self._lot = []
        while len(self._checking) > leave:
            found = self._checking.popleft().result()
            self._forged = self._forged or found

    def _check(self, lot: list[Placed]) -> Placed | None:
        return next((placed for placed in lot if not is_signed_by_agent(self._origin, placed[1])), None)
