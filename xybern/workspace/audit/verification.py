"""This module checks a stored ledger against its signed head, with every copy that people are shown."""

from collections.abc import Iterator, Sequence
from typing import Any

from xybern.ledger.audit import Audit, Flawed, flawed_record, is_content_of
from xybern.ledger.checkpoint import BadEvidence, Checkpoint, open_checkpoint
from xybern.ledger.lines import MALFORMED
from xybern.ledger.merkle import Frontier, leaf_hash
from xybern.model.evidence import Verification
from xybern.model.record import Record, read_record
from xybern.model.replay import Progress
from xybern.workspace.audit.cross_checks import CrossChecks
from xybern.workspace.ledger import tree
from xybern.workspace.storage.store import Row
from xybern.workspace.storage.transaction import Transaction

_PAGE = 1 << tree.LOWEST_STORED  # Each page ends with a stored node.
_COLUMNS = f"position, leaf, envelope, content, {', '.join(tree.COPIED)}"
_FIRST_COPY = 4


def verify(tx: Transaction, progress: Progress | None) -> Verification:
    try:
        return _verify(tx, progress)
    except Flawed as error:
        return Verification(error.flaw)


def _verify(tx: Transaction, progress: Progress | None) -> Verification:
    signed = _signed_head(tx)
    grown, outcomes, cross_checks = Frontier(), _LateOutcomes(), CrossChecks(tx)
    with Audit(signed.origin) as audit:
        for rows in _pages(tx, signed.size):
            records = [_checked(row, outcomes) for row in rows]
            _check_nodes(tx, grown.extend([row[1] for row in rows], tree.LOWEST_STORED))
            if grown.size == signed.size and grown.root() != signed.root:
                raise _rehashed(signed.size - len(rows) if len(rows) < _PAGE else 0, signed.size)
            for row, record in zip(rows, records, strict=True):
                audit.take(row[0], record, row[3])
                if record.kind == "admin":
                    cross_checks.follow(record, row[3])
            cross_checks.count(records)
            if progress:
                progress(grown.size, signed.size)
        _check_nothing_else(tx, signed, grown)
        outcomes.finish()
        result = audit.finish(signed.size)
    cross_checks.finish()
    return result


def _signed_head(tx: Transaction) -> Checkpoint:
    tx.secrets.reload()
    try:
        return open_checkpoint(tree.checkpoint(tx), tree.signing_key(tx).verifier_key)
    except (BadEvidence, TypeError):
        raise Flawed("unsigned", "The latest checkpoint was not signed with this workspace's key.") from None


def _pages(tx: Transaction, size: int) -> Iterator[list[Row]]:
    find = f"SELECT {_COLUMNS} FROM ledger WHERE workspace = ? AND position >= ? AND position < ? ORDER BY position"
    for start in range(0, size, _PAGE):
        due = range(start, min(start + _PAGE, size))
        rows = tx.sql.rows(find, tx.workspace, due.start, due.stop)
        if [row[0] for row in rows] != list(due):
            raise _gap(tx, due, rows, size)
        yield rows


def _gap(tx: Transaction, due: range, rows: Sequence[Row], size: int) -> Flawed:
    absent = min(set(due) - {row[0] for row in rows}, default=None)
    if absent is None:
        stray = next(row for row in rows if row[0] not in due)
        return flawed_record("inserted", int(stray[0]), stray[_FIRST_COPY], "was inserted between two others")
    if tx.sql.row("SELECT 1 FROM ledger WHERE workspace = ? AND position > ? LIMIT 1", tx.workspace, absent):
        return flawed_record("missing", absent, None, "is missing")
    return Flawed("cut short", f"The ledger is cut short before record {absent}, of {size:,} that were signed.", absent)


def _checked(row: Row, outcomes: "_LateOutcomes") -> Record:
    """Give the envelope, if the rest of its row agrees. The tree shows whether it is the one that was signed."""
    position, leaf, envelope, content, id = row[: _FIRST_COPY + 1]
    try:
        record = read_record(envelope) if leaf_hash(envelope) == leaf else None
        is_own = record is not None and (content is None or is_content_of(record, content))
    except (*MALFORMED, TypeError):  # SQLite lets any column hold text.
        record, is_own = None, False
    if record is None or not is_own:
        raise flawed_record("changed", position, id, "has had its content changed" if record else "was changed")
    if row[_FIRST_COPY:] != tree.copies(record):
        outcomes.expect(position, record, dict(zip(tree.COPIED, row[_FIRST_COPY:], strict=True)))
    if record.kind == "outcome":
        outcomes.meet(position, record)
    return record


class _LateOutcomes:
    """A row may differ from its envelope in one way: by an outcome that a later record gives."""

    def __init__(self) -> None:
        self._awaited: dict[str | None, tuple[int, Any, Any]] = {}

    def expect(self, position: int, record: Record, stored: dict[str, Any]) -> None:
        for column, signed in zip(tree.COPIED, tree.copies(record), strict=True):
            if stored[column] != signed and (record.outcome or column not in ("outcome", "result_filtered")):
                raise flawed_record("changed", position, record.id, f"has had its column `{column}` changed")
        self._awaited[record.id] = position, stored["outcome"], stored["result_filtered"]

    def meet(self, position: int, end: Record) -> None:
        at, *stored = self._awaited.pop(end.target, (None,))
        if stored != [end.outcome, int(end.result_filtered)]:
            message = f"The outcome of {end.target} was changed: record {position} says that it {end.outcome}."
            raise Flawed("changed", message, at, end.target)

    def finish(self) -> None:
        for id, (position, _, _) in self._awaited.items():
            raise flawed_record("changed", position, id, "has had its outcome changed, to one that no record gives")


def _check_nodes(tx: Transaction, completed: list[tuple[int, int, bytes]]) -> None:
    find = "SELECT hash FROM nodes WHERE workspace = ? AND height = ? AND position = ?"
    for height, position, node in completed:
        if tx.sql.value(find, tx.workspace, height, position) != node:
            raise _rehashed(position << height, (position + 1) << height)


def _rehashed(start: int, end: int) -> Flawed:
    message = f"Records {start} to {end - 1} are not as they were signed: some were changed or reordered, hashes too."
    return Flawed("changed", message, start)


def _check_nothing_else(tx: Transaction, signed: Checkpoint, grown: Frontier) -> None:
    for test, bound in ("<", 0), (">=", signed.size):
        find = f"SELECT position, id FROM ledger WHERE workspace = ? AND position {test} ? ORDER BY position LIMIT 1"
        for position, id in tx.sql.rows(find, tx.workspace, bound):
            raise flawed_record("inserted", position, id, f"was inserted: the checkpoint covers only {signed.size:,}")
    head = tx.sql.row("SELECT size, frontier FROM heads WHERE workspace = ?", tx.workspace)
    if head not in (None, (grown.size, grown.packed())):
        raise Flawed("changed", "The ledger's head was changed: it is not the one that its checkpoint signs.")
