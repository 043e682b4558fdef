"""This module moves a journal's lines into its workspace. Offering one twice is harmless."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from io import BytesIO

import msgspec

from xybern.journal.journal import Journal
from xybern.model.record import Entry, Line
from xybern.util import locks
from xybern.util.files import private_opener
from xybern.util.text import visible, warn

Ingest = Callable[[Sequence[Line]], None]

# Batches start small, so that even a short job on a slow link gets somewhere.
_FIRST_BATCH = 64 << 10
_LARGEST_BATCH = 1 << 20
_BOOKMARK = ".delivered"  # This file beside a segment holds how many of its bytes have arrived.
_decode = msgspec.json.Decoder(Line).decode_lines


def deliver(journal: Journal, ingest: Ingest) -> bool:
    """Deliver and delete every finished segment. Give False if another process is doing that already.

    One at a time, so that an outcome never overtakes its decision.
    """
    if not (paths := journal.segments()):
        return True
    lock = locks.try_lock(os.path.join(journal.folder, "delivery.lock"), os.O_CREAT)
    if lock is None:
        return False
    try:
        # The finished ones go first, so that an outage leaves no new segment each round.
        unfinished = [path for path in paths if not _deliver_finished(path, ingest)]
        journal.rotate()
        for path in unfinished:
            _deliver_finished(path, ingest)
    finally:
        locks.release(lock)
    return True


def deliver_own(journal: Journal, ingest: Ingest) -> None:
    """Deliver what this process has written so far. It waits for no other process, and for no other's backlog."""
    journal.rotate()
    for path in journal.own_segments():
        if not _deliver_finished(path, ingest):
            _offer(path, ingest)


def catch_up(journal: Journal, ingest: Ingest) -> None:
    """Bring the workspace up to this moment, with what running processes have written too."""
    deliver(journal, ingest)
    for path in journal.segments():
        _offer(path, ingest)


def set_aside(folder: str, line: bytes, why: str = "it is damaged") -> None:
    """Keep a line that cannot be delivered, where it holds nothing up."""
    path = os.path.join(folder, "rejected.jsonl")
    with open(path, "ab", opener=private_opener) as rejected:
        rejected.write(line)
    warn(f"Part of the journal was moved to {path}: {visible(why)}")


def _offer(path: str, ingest: Ingest) -> None:
    """Deliver what is in a segment that another holds, and leave it to them."""
    with suppress(FileNotFoundError):
        for batch, _ in _batches(path, set_aside=lambda line: None):
            ingest(batch)


def _deliver_finished(path: str, ingest: Ingest) -> bool:
    """Give False if it is still being written, or another is delivering it."""
    try:
        claim = locks.try_lock(path)
    except FileNotFoundError:
        return True  # Another process has delivered it.
    if claim is None:
        return False
    try:
        size = os.fstat(claim).st_size
        if not os.path.exists(path):
            return True  # It was delivered between our opening it and locking it.
        for batch, end in _batches(path, set_aside=lambda line: set_aside(os.path.dirname(path), line)):
            ingest(batch)
            if end < size:
                _move_bookmark(path, end)
        with suppress(FileNotFoundError):
            os.unlink(path + _BOOKMARK)
        if os.name == "posix":
            os.unlink(path)
    finally:
        locks.release(claim)
    if os.name != "posix" and size:  # Windows deletes no open file.
        os.unlink(path)
    return True


def _move_bookmark(path: str, offset: int) -> None:
    """Save the offset. If that is lost or cut short, lines are only offered again."""
    with suppress(OSError), open(path + _BOOKMARK, "wb", opener=private_opener) as bookmark:
        bookmark.write(b"%d\n" % offset)


def _bookmark(path: str) -> int:
    with suppress(OSError, ValueError), open(path + _BOOKMARK, "rb") as bookmark:
        text = bookmark.read()
        return int(text) if text.endswith(b"\n") else 0
    return 0


def _batches(path: str, set_aside: Callable[[bytes], None]) -> Iterator[tuple[list[Line], int]]:
    """Yield batches from the bookmark on, each with the offset at which it ends."""
    size = _FIRST_BATCH
    with open(path, "rb") as segment:
        segment.seek(_bookmark(path))
        while data := segment.read(size) + segment.readline():
            if batch := _undamaged(data, set_aside):
                yield batch, segment.tell()
            size = min(size * 4, _LARGEST_BATCH)


def _undamaged(data: bytes, set_aside: Callable[[bytes], None]) -> list[Line]:
    with suppress(ValueError, RecursionError):
        return _read(data)
    if len(lines := BytesIO(data).readlines()) > 1:
        return [kept for line in lines for kept in _undamaged(line, set_aside)]
    if data.endswith(b"\n"):  # A torn last line was never acknowledged, so no tool ran on the strength of it.
        set_aside(data)
    return []


def _read(data: bytes) -> list[Line]:
    lines: list[Line] = _decode(data)
    for line in lines:
        if type(line) is Entry and (line.record.verdict is None or line.record.kind not in ("action", "handoff")):
            raise ValueError("A process records only decisions, and any other kind could stop the ledger verifying")
    return lines
