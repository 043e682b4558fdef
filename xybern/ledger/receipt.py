"""A receipt is one record, with the proof that a signed checkpoint covers it."""

from typing import Any

from msgspec import Raw

from xybern.exceptions import ConfigError
from xybern.ledger import audit
from xybern.ledger.checkpoint import Checkpoint
from xybern.ledger.lines import as_text, as_written, embedded_checkpoint, open_line
from xybern.ledger.merkle import HASH_SIZE, verify_inclusion
from xybern.ledger.statements import is_signed_by_agent
from xybern.model.evidence import Verification
from xybern.model.record import Record, to_json

FORMAT = "xybern-receipt-v1"


def write(checkpoint: str, record: bytes, erasure: bytes | None) -> str:
    """`erasure` is the line of the record that accounts for missing content."""
    fields = {"format": FORMAT, "record": Raw(record), "checkpoint": checkpoint}
    return as_text(to_json(fields | ({"erasure": Raw(erasure)} if erasure else {}))) + "\n"


def verify(receipt: dict[str, Any], key: str, earlier: str | None) -> Verification:
    if receipt.keys() - {"erasure"} != {"format", "record", "checkpoint"}:
        raise audit.Flawed("changed", "The receipt has lost a field, or gained one.")
    checkpoint = embedded_checkpoint(receipt["checkpoint"], key)
    position, record, content = _included(receipt["record"], checkpoint)
    is_erased = content is None and record.digest is not None
    erasures = audit.Erasures()
    if "erasure" in receipt:
        erasures.add(*_included(receipt["erasure"], checkpoint)[:2])
    if is_erased and (record.verdict is None or erasures.covering(position, record.id) is None):
        raise audit.content_removed(position, record.id)
    if "erasure" in receipt and not is_erased:
        raise audit.Flawed("inserted", "The receipt holds an erasure, and its record was not erased.")
    if record.signature is not None and not is_signed_by_agent(checkpoint.origin, record):
        raise audit.not_agents_own(position, record)
    if earlier is not None:
        _compare(audit.signed_by_any(earlier, [key]), checkpoint)
    proves = f"{record.id} ({', '.join(filter(None, (record.agent, record.action, record.target, record.verdict)))})"
    return Verification(records=1, signatures=int(record.signature is not None), erased=int(is_erased), proves=proves)


def _included(fields: Any, checkpoint: Checkpoint) -> tuple[int, Record, bytes | None]:
    position = fields.get("position") if isinstance(fields, dict) else None
    if type(position) is not int:
        raise audit.Flawed("changed", "The receipt's record is malformed.")
    if opened := open_line(as_written(fields), position):
        leaf, proof, record, content = opened
        path = [proof[start : start + HASH_SIZE] for start in range(0, len(proof), HASH_SIZE)]
        if verify_inclusion(leaf, position, checkpoint.size, path, checkpoint.root):
            return position, record, content
    raise audit.flawed_record("changed", position, fields.get("id"), "was changed")


def _compare(earlier: Checkpoint, checkpoint: Checkpoint) -> None:
    if earlier.size != checkpoint.size:
        raise ConfigError(
            f"The receipt is proved against a checkpoint of {checkpoint.size:,} records, and one record cannot link"
            f" that to yours of {earlier.size:,}. Get one against yours: `xybern ledger receipt ID --checkpoint C`."
        )
    if earlier != checkpoint:
        raise audit.rewritten_since(earlier)
