"""The person who answers held calls, and keeps their own note of what they have approved."""

import threading
from collections import defaultdict
from contextlib import suppress

from xybern import XybernError
from xybern.model.desk import Desk


class Approver(threading.Thread):
    def __init__(self, desk: Desk) -> None:
        super().__init__(daemon=True)
        self.approved: defaultdict[int, set[str]] = defaultdict(set)  # escalations, by host
        self._desk = desk
        self._leaving = threading.Event()
        self.start()

    def run(self) -> None:
        while not self._leaving.wait(0.05):
            with suppress(XybernError):
                for held in self._desk.pending():
                    host = (held.arguments or {})["host"]
                    if approves := host % 4 != 0:
                        self.approved[host].add(held.id)  # first, since the answer may count though it seems to fail
                    self._desk.answer(held.id, approves, None)

    def leave(self) -> None:
        self._leaving.set()
        self.join(60)
