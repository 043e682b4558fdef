"""The background thread that empties the journal into the workspace."""

import atexit
import threading
import time
from collections.abc import Callable
from functools import partial
from time import sleep
from types import BuiltinFunctionType

from xybern.ledger.delivery import Ingest, deliver
from xybern.ledger.journal import Journal
from xybern.model import forks
from xybern.model.background import start_unseen
from xybern.model.text import warn

_PERIOD = 0.25
_LONGEST_PAUSE = 5.0
_EXIT_WAIT = 2.0
_TURN = 50e-6  # long enough for a waiting thread to wake
# In a round. Under gevent there are none, since a sleep would switch the program's tasks.
_TURNS = 300 if isinstance(sleep, BuiltinFunctionType) else 0


class Courier:
    """Sees that a journal's lines arrive. `pulse` is told each round whether the process lives on."""

    _running: "threading.Lock | None"  # held until the thread ends
    _starting: threading.Lock
    _failing: bool
    turns_wanted: int

    def __init__(self, journal: Journal, ingest: Ingest, pulse: Callable[[bool], None]) -> None:
        self.journal = journal
        self._ingest = ingest
        self._pulse = pulse
        journal.on_new_segment = self.start  # so that a forked child starts its own
        self._start_afresh()
        forks.in_child(self._start_afresh)
        atexit.register(self.stop)

    def start(self) -> None:
        if self._starting.acquire(blocking=False):
            running = self._running = threading.Lock()
            running.acquire()
            try:
                start_unseen(partial(self._run, running))
            except RuntimeError:  # the interpreter is shutting down; the next process delivers
                running.release()

    def give_way(self) -> None:
        """Let the courier have the interpreter, from a thread that calls tools without a pause.

        Each journal write wakes it, and is over before it is up. Those vain wakings would cost more than deciding does.
        """
        self.turns_wanted -= 1
        sleep(_TURN)

    def stop(self) -> None:
        """Make a last delivery, briefly. Whatever is left stays in the journal for the next process."""
        atexit.unregister(self.stop)
        self._stopping.set()
        if self._running is not None and self._running.acquire(timeout=_EXIT_WAIT):
            self._running.release()

    def _run(self, running: threading.Lock) -> None:
        pause = _PERIOD
        try:
            while not self._stopping.wait(pause):
                pause = _PERIOD if self._attempt(self._round) else min(pause * 2, _LONGEST_PAUSE)
            self._attempt(self._last_round)
        finally:
            running.release()

    def _round(self) -> None:
        self.turns_wanted = _TURNS if self.journal.is_busy else 0
        try:
            deliver(self.journal, self._ingest)
            self._pulse(True)
        finally:
            self.turns_wanted = 0

    def _last_round(self) -> None:
        deadline = time.monotonic() + _EXIT_WAIT / 4
        while not deliver(self.journal, self._ingest) and time.monotonic() < deadline:
            sleep(0.02)
        self._pulse(False)

    def _attempt(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except Exception as error:
            if not self._failing:
                warn(f"Records are waiting in the journal, and will be delivered later: {error}")
            self._failing = True
        else:
            self._failing = False
        return not self._failing

    def _start_afresh(self) -> None:
        self._running = None
        self._starting = threading.Lock()
        self._stopping = threading.Event()
        self.turns_wanted = 0
        self._failing = False
