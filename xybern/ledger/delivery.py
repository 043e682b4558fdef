"""Moving lines from a journal into its workspace. Offering a line twice is harmless; losing one is not."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import msgspec

from xybern.ledger import locks
from xybern.ledger.journal import Journal
from xybern.model.files import private_opener
from xybern.model.record import Entry, Line
from xybern.model.text import visible, warn

Ingest = Callable[[Sequence[Line]], None]

_BATCH_BYTES = 1 << 20
_decode = msgspec.json.Decoder(Line).decode


def deliver(journal: Journal, ingest: Ingest) -> bool:
    """Deliver and delete every finished segment. False if another process is doing that already.

    One at a time, so that an outcome never overtakes its decision.
    """
    if not journal.segments():
        return True
    turn = locks.try_lock(os.path.join(journal.folder, "delivery.lock"), os.O_CREAT)
    if turn is None:
        return False
    try:
        _deliver_finished(journal, ingest)  # first, so that an outage does not leave a new segment each round
        journal.rotate()
        _deliver_finished(journal, ingest)
    finally:
        locks.release(turn)
    return True


def catch_up(journal: Journal, ingest: Ingest) -> None:
    """Bring the workspace up to this moment, with what running processes have written too."""
    deliver(journal, ingest)
    for path in journal.segments():
        with suppress(FileNotFoundError):
            for batch in _batches(path, set_aside=lambda line: None):
                ingest(batch)


def set_aside(folder: str, line: bytes, why: str = "it is damaged") -> None:
    """Keep a line that cannot be delivered, where it holds nothing up."""
    path = os.path.join(folder, "rejected.jsonl")
    with open(path, "ab", opener=private_opener) as rejected:
        rejected.write(line)
    warn(f"Part of the journal was moved to {path}: {visible(why)}")


def _deliver_finished(journal: Journal, ingest: Ingest) -> None:
    for path in journal.segments():
        _deliver_segment(path, ingest)


def _deliver_segment(path: str, ingest: Ingest) -> None:
    claim = locks.try_lock(path)
    if claim is None:
        return  # its process is still writing
    try:
        empty = os.fstat(claim).st_size == 0
        for batch in _batches(path, set_aside=lambda line: set_aside(os.path.dirname(path), line)):
            ingest(batch)
        if os.name == "posix":
            os.unlink(path)
    finally:
        locks.release(claim)
    if os.name != "posix" and not empty:  # Windows deletes no open file
        os.unlink(path)


def _batches(path: str, set_aside: Callable[[bytes], None]) -> Iterator[list[Line]]:
    with open(path, "rb", buffering=_BATCH_BYTES) as segment:
        while lines := segment.readlines(_BATCH_BYTES):
            batch = []
            for line in lines:
                try:
                    batch.append(_read(line))
                except (ValueError, RecursionError):
                    # A torn last line was never acknowledged, so no tool ran on the strength of it.
                    if line.endswith(b"\n"):
                        set_aside(line)
            if batch:
                yield batch


def _read(data: bytes) -> Line:
    line: Line = _decode(data)
    if type(line) is Entry and (line.record.verdict is None or line.record.kind not in ("action", "handoff")):
        raise ValueError("A process records only decisions, and any other kind could stop the ledger verifying")
    return line
