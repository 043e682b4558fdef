"""This module reads the stored ledger out as evidence: its head, an export's pages, receipts and proofs."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from xybern.exceptions import ConfigError
from xybern.ledger import audit, export, receipt
from xybern.ledger.checkpoint import BadEvidence
from xybern.ledger.lines import MALFORMED, as_text, write_line
from xybern.ledger.merkle import consistency_proof, inclusion_proof
from xybern.model.admin import Conflict, NotFound
from xybern.model.evidence import ERASE, EXPIRE, ExportPage, LedgerHead
from xybern.model.record import read_record
from xybern.workspace.audit import erasure, rotation
from xybern.workspace.ledger import tree
from xybern.workspace.storage.store import Row
from xybern.workspace.storage.transaction import Transaction

_BLOCK = 1024  # A page is cut from a subtree of this many records.
_PAGE_BYTES = 4 << 20
_BETWEEN = "FROM ledger WHERE workspace = ? AND position >= ? AND position < ? ORDER BY position"
_DAMAGED = "The ledger is damaged. `xybern ledger verify` says where."


def head(tx: Transaction) -> LedgerHead:
    key = tree.signing_key(tx).verifier_key
    return LedgerHead(key, rotation.retired_keys(tx), tree.checkpoint(tx), tree.size(tx), erasure.retention(tx))


def export_page(tx: Transaction, start: int, size: int) -> ExportPage:
    """Give lines from `start` on, of an export of the first `size` records."""
    _require_range(tx, start + 1, size)
    first = start - start % _BLOCK
    last = min(first + _BLOCK, size)
    block = tx.sql.rows(
        f"SELECT leaf, length(envelope) + coalesce(length(content), 0) {_BETWEEN}", tx.workspace, first, last
    )
    if len(block) != last - first:
        raise Conflict(_DAMAGED)
    end = start + max(1, sum(total <= _PAGE_BYTES for total in accumulate(row[1] for row in block[start - first :])))
    rows = tx.sql.rows(f"SELECT position, envelope, content {_BETWEEN}", tx.workspace, start, end)
    try:
        _require_erasures_within(tx, rows, size)
        proofs = export.proofs([leaf for leaf, _ in block], first, size, partial(tree.subtree, tx))
        lines = [write_line(at, envelope, content, proofs[at - first]) for at, envelope, content in rows]
        return ExportPage(as_text(b"\n".join([*lines, b""])), end)
    except (*MALFORMED, TypeError):
        raise Conflict(_DAMAGED) from None


def receipt_for(tx: Transaction, id: str, note: str | None) -> str:
    """Give a receipt, proved against the checkpoint in `note`, or else the latest."""
    find = "SELECT position, content IS NULL AND verdict IS NOT NULL FROM ledger WHERE workspace = ? AND id = ?"
    position, is_erased = tx.sql.row(find, tx.workspace, id) or (-1, False)
    if position < 0:
        raise NotFound(f"There is no record {id}. `xybern log --json` gives each decision's id.")
    note, size = (tree.checkpoint(tx), tree.size(tx)) if note is None else _own_checkpoint(tx, note)
    if position >= size:
        raise Conflict(f"{id} was recorded after that checkpoint was made. Give a later one.")

    def line(at: int) -> bytes:
        [(envelope, content)] = tx.sql.rows(f"SELECT envelope, content {_BETWEEN}", tx.workspace, at, at + 1)
        return write_line(at, envelope, content, inclusion_proof(at, size, partial(tree.subtree, tx)))

    try:
        erased_at = None
        if is_erased:
            erased_at = _erasures(tx, position, size).covering(position, id)
            if erased_at is None and _erasures(tx, size, None).covering(position, id):
                raise Conflict(f"{id} was erased after that checkpoint was made. Give a later one.")
        return receipt.write(note, line(position), line(erased_at) if erased_at else None)
    except (*MALFORMED, TypeError):
        raise Conflict(_DAMAGED) from None


def consistency(tx: Transaction, earlier_size: int, size: int) -> list[bytes]:
    _require_range(tx, earlier_size, size)
    return consistency_proof(earlier_size, size, partial(tree.subtree, tx))


def _own_checkpoint(tx: Transaction, note: str) -> tuple[str, int]:
    keys = [tree.signing_key(tx).verifier_key, *(retired.key for retired in rotation.retired_keys(tx))]
    try:
        given = audit.signed_by_any(note, keys)
    except BadEvidence as error:
        raise Conflict(str(error)) from None
    if given.size > tree.size(tx) or tree.subtree(tx, 0, given.size) != given.root:
        raise Conflict("This ledger does not begin with the records that the checkpoint covers")
    return note.strip() + "\n", given.size


def _require_range(tx: Transaction, low: int, high: int) -> None:
    if not 0 < low <= high <= tree.size(tx):
        raise ConfigError(f"That is not within the ledger, which has {tree.size(tx):,} records")


def _erasures(tx: Transaction, start: int, size: int | None) -> audit.Erasures:
    """Give the erasures recorded from position `start` on, among the first `size` records."""
    found = audit.Erasures()
    for position, record, _ in tree.changes(tx, (ERASE, EXPIRE), start):
        if size is None or position < size:
            found.add(position, record)
    return found


def _require_erasures_within(tx: Transaction, rows: Sequence[Row], size: int) -> None:
    """An export that lacked both some content and the record of its erasure would look tampered with."""
    empty = [(position, envelope) for position, envelope, content in rows if content is None]
    if not empty or not tree.changes(tx, (ERASE, EXPIRE), size):
        return
    within, since = _erasures(tx, 0, size), _erasures(tx, size, None)
    for position, envelope in empty:
        record = read_record(envelope)
        if record.verdict and since.covering(position, record.id) and not within.covering(position, record.id):
            raise Conflict("Content was erased while the ledger was being exported. Export it again.")
