"""A background thread empties the journal into the workspace."""

import atexit
import time
from _queue import Empty, SimpleQueue  # gevent and eventlet leave these alone.
from collections.abc import Callable, Sequence
from contextlib import suppress

from xybern.journal.delivery import Ingest, deliver, deliver_own
from xybern.journal.journal import Journal
from xybern.model.record import Line
from xybern.util import background, forks
from xybern.util.text import warn

_PERIOD = 0.25
_LONGEST_PAUSE = 5.0
_EXIT_WAIT = 2.0


class _Task:
    """Another thread has asked the flusher for this work."""

    def __init__(self, work: Callable[[], object]) -> None:
        self.work = work
        self.failure: Exception | None = None
        self.unfinished = background.Lock()
        self.unfinished.acquire()

    def wait(self, deadline: float) -> bool:
        """Say whether it succeeded in time. Green threads stand still meanwhile."""
        return self.unfinished.acquire(timeout=max(0.0, deadline - time.monotonic())) and self.failure is None


class _Preempted(Exception):
    """A task is waiting, so a backlog is left at its bookmark."""


class JournalFlusher:
    """This sees that a journal's lines arrive. `heartbeat` is told each round whether the process lives on."""

    _tasks: "SimpleQueue[_Task | None]"  # None ends the thread.
    _is_running: bool
    _pause: float | None  # This lies between rounds, and is None once the process is leaving.
    _is_failing: bool
    _has_left_records: bool

    def __init__(self, journal: Journal, ingest: Ingest, heartbeat: Callable[[bool], None]) -> None:
        self.journal = journal
        self._ingest = ingest
        self._heartbeat = heartbeat
        self.on_new_segment: Callable[[], None] = lambda: None
        journal.on_new_segment = self._notice_segment
        self._start_afresh()
        forks.in_child(self._start_afresh)
        atexit.register(self._leave)

    def start(self) -> None:
        if self._starting.acquire(blocking=False):
            with suppress(RuntimeError):  # The interpreter is shutting down.
                background.start_unseen(self._run)
                self._is_running = True

    def flush(self, timeout: float) -> bool:
        """Say whether all that this process had written arrived within the time. A failure is tried again."""
        deadline = time.monotonic() + timeout
        with background.blocking():
            while self.journal.own_segments():
                task = self._ask(self._deliver_own)
                while task.unfinished.locked() and time.monotonic() < deadline:
                    time.sleep(0.002)  # Unlike a wait for the lock, this lets green threads run.
                if task.wait(0):
                    break
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                time.sleep(min(_PERIOD, left))
        return True

    def finish(self) -> None:
        """Make one brief attempt before the process ends, and say so if records are left. A signal may call this."""
        with background.blocking():
            if self._has_left_records or not self.journal.own_segments():
                return
            task = self._ask(self._deliver_own)
            if not task.wait(time.monotonic() + _EXIT_WAIT):
                self._has_left_records = self._pause is None
                warn(
                    f"Records were not delivered before exit, and wait in {self.journal.folder} for the next process. "
                    + str(task.failure or "Time ran out: xybern.flush() can wait longer.")
                )

    def stop(self) -> None:
        """Make a last delivery, and end the thread."""
        atexit.unregister(self._leave)
        self._leave()
        self._starting.acquire(blocking=False)
        self._is_running = False
        self._tasks.put(None)

    def _leave(self) -> None:
        """This process's records go first. Time that is over goes to what others have left."""
        deadline, self._pause = time.monotonic() + _EXIT_WAIT, None
        if self._is_running:
            self.finish()
            if not self._has_left_records:
                self._ask(self._last_round).wait(deadline)

    def _ask(self, work: Callable[[], object]) -> _Task:
        task = _Task(work)
        if self._is_running:
            self._tasks.put(task)
        else:
            task.failure = RuntimeError("the interpreter is shutting down")
            task.unfinished.release()
        return task

    def _run(self) -> None:
        while True:
            try:
                task = self._tasks.get(timeout=self._pause)
            except Empty:
                self._round()
                continue
            if task is None:
                return
            try:
                task.work()
            except Exception as error:
                task.failure = error
            task.unfinished.release()

    def _round(self) -> None:
        try:
            deliver(self.journal, self._ingest_unless_asked)
            if self._tasks.empty():
                self._heartbeat(True)
            self._is_failing = False
        except _Preempted:
            pass
        except Exception as error:
            if not self._is_failing:
                warn(f"Records are waiting in the journal, and will be delivered later: {error}")
            self._is_failing = True
        if self._pause is not None:
            self._pause = min(self._pause * 2, _LONGEST_PAUSE) if self._is_failing else _PERIOD

    def _last_round(self) -> None:
        self._heartbeat(False)
        deliver(self.journal, self._ingest_unless_asked)

    def _deliver_own(self) -> None:
        deliver_own(self.journal, self._ingest)

    def _ingest_unless_asked(self, lines: Sequence[Line]) -> None:
        if not self._tasks.empty():
            raise _Preempted
        self._ingest(lines)

    def _notice_segment(self) -> None:
        self.start()  # A forked child starts its own.
        self.on_new_segment()

    def _start_afresh(self) -> None:
        self._starting = background.Lock()
        self._tasks = SimpleQueue()
        self._is_running = self._is_failing = self._has_left_records = False
        self._pause = _PERIOD
