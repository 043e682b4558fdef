"""A process writes each record here before the tool runs, so that no kill, fork or outage loses it.

A journal is a folder of segments, which are files of JSON lines. A process appends to one segment of its own, and
holds a lock on it until it moves on to the next.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from io import FileIO

from xybern.exceptions import XybernError
from xybern.model.record import Line, to_json
from xybern.util import background, forks, locks

SUFFIX = ".v1.jsonl"
_CAP = 512 << 20
_MAX_SEGMENT = 8 << 20
_NO_SEGMENT = -1
_LONGEST_WRITE = 0.2


class JournalFull(XybernError):
    """The journal is at its cap, or its disk takes no more."""


class Journal:
    _segment: int
    _room: int
    _write: Callable[[bytes], int]

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.on_new_segment: Callable[[], None] = lambda: None
        self._cap = _CAP
        self._opened = 0
        self._start_afresh()
        forks.in_child(self._start_afresh)

    def append(self, line: Line) -> None:
        size = len(data := to_json(line) + b"\n")
        with self._lock:
            try:
                if size > self._room:
                    with background.blocking():
                        self._start_segment(size)
                self._room -= size
                if self._write(data) != size:
                    raise OSError("The disk is full")
            except OSError as error:
                if self._segment != _NO_SEGMENT and os.fstat(self._segment).st_size:
                    self.rotate()  # What follows a torn line goes in a new segment.
                raise JournalFull(f"The journal in {self.folder} cannot be written: {error}") from error

    def rotate(self) -> None:
        """Finish this process's segment, so that it can be delivered and deleted.

        It gives up if the writer is stuck, as one is that a signal's handler has interrupted.
        """
        if self._lock.acquire(timeout=_LONGEST_WRITE):
            try:
                segment, self._segment, self._room = self._segment, _NO_SEGMENT, 0
                if segment != _NO_SEGMENT:
                    locks.release(segment)
            finally:
                self._lock.release()

    def segments(self) -> list[str]:
        """List every process's segments, oldest first."""
        try:
            names = os.listdir(self.folder)
        except FileNotFoundError:
            return []
        return [os.path.join(self.folder, name) for name in sorted(names) if name.endswith(SUFFIX)]

    def own_segments(self) -> list[str]:
        return [path for path in self.segments() if path.endswith(self._own_ending)]

    def _start_segment(self, needed: int) -> None:
        self.on_new_segment()
        self.rotate()
        free = self._cap
        for path in self.segments():
            with suppress(FileNotFoundError):
                free -= os.path.getsize(path)
        if needed > free:
            raise JournalFull(f"The journal in {self.folder} has reached its cap of {self._cap >> 20} MiB")
        self._segment, self._room = self._open_segment(), min(free, needed + _MAX_SEGMENT)
        # Green threads and detectors of blocking calls replace `os.write`, and leave this alone.
        self._write = FileIO(self._segment, "w", closefd=False).write

    def _open_segment(self) -> int:
        os.makedirs(self.folder, mode=0o700, exist_ok=True)
        while True:
            # Names stay in order, though the clock goes back.
            self._opened = max(time.time_ns() // 1000, self._opened + 1)
            path = os.path.join(self.folder, f"{self._opened:014x}{self._own_ending}")
            segment = locks.try_lock(path, os.O_CREAT | os.O_APPEND)
            # In the moment before it is locked, a new segment looks abandoned, and another process may take it.
            if segment is not None:
                if os.path.exists(path):
                    return segment
                locks.release(segment)

    def _start_afresh(self) -> None:
        self._lock = background.RLock()
        self._own_ending = f"-{os.urandom(6).hex()}{SUFFIX}"
        self._segment = _NO_SEGMENT
        self._room = 0  # The segment may still take this many bytes.
