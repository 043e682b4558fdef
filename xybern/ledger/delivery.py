"""Moving lines from a journal into its workspace. Offering a line twice is harmless; losing one is not."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from io import BytesIO

import msgspec

from xybern.ledger import locks
from xybern.ledger.journal import Journal
from xybern.model.files import private_opener
from xybern.model.record import Entry, Line
from xybern.model.text import visible, warn

Ingest = Callable[[Sequence[Line]], None]

_BATCH_BYTES = 1 << 20
_decode = msgspec.json.Decoder(Line).decode_lines


def deliver(journal: Journal, ingest: Ingest) -> bool:
    """Deliver and delete every finished segment. False if another process is doing that already.

    One at a time, so that an outcome never overtakes its decision.
    """
    if not (paths := journal.segments()):
        return True
    turn = locks.try_lock(os.path.join(journal.folder, "delivery.lock"), os.O_CREAT)
    if turn is None:
        return False
    try:
        unfinished = _deliver_finished(paths, ingest)  # first, so that an outage leaves no new segment each round
        journal.rotate()
        _deliver_finished(unfinished, ingest)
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


def _deliver_finished(paths: list[str], ingest: Ingest) -> list[str]:
    """Returns those that their processes are still writing."""
    unfinished = []
    for path in paths:
        try:
            claim = locks.try_lock(path)
        except FileNotFoundError:
            continue  # another process has delivered it
        if claim is None:
            unfinished.append(path)
        else:
            _deliver_segment(path, claim, ingest)
    return unfinished


def _deliver_segment(path: str, claim: int, ingest: Ingest) -> None:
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
    with open(path, "rb") as segment:
        while data := segment.read(_BATCH_BYTES) + segment.readline():
            if batch := _undamaged(data, set_aside):
                yield batch


def _undamaged(data: bytes, set_aside: Callable[[bytes], None]) -> list[Line]:
    with suppress(ValueError, RecursionError):
        return _read(data)
    if len(lines := BytesIO(data).readlines()) > 1:
        return [kept for line in lines for kept in _undamaged(line, set_aside)]
    if data.endswith(b"\n"):  # a torn last line was never acknowledged, so no tool ran on the strength of it
        set_aside(data)
    return []


def _read(data: bytes) -> list[Line]:
    lines: list[Line] = _decode(data)
    for line in lines:
        if type(line) is Entry and (line.record.verdict is None or line.record.kind not in ("action", "handoff")):
            raise ValueError("A process records only decisions, and any other kind could stop the ledger verifying")
    return lines
