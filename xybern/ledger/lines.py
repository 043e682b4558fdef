"""A record is one JSON object, with its envelope's fields, its position, its content's fields, and a proof.

The hashed bytes are pieces of the line as we write it. A line that another program has rewritten is first put back.
"""

import json
import re
from binascii import hexlify, unhexlify
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from msgspec import Raw

from xybern.ledger.audit import Flawed, is_content_of
from xybern.ledger.checkpoint import BadEvidence, Checkpoint, open_checkpoint
from xybern.ledger.merkle import HASH_SIZE, leaf_hash
from xybern.model.record import Content, Record, Signature, read_record, to_json
from xybern.util.json_text import without_repeats
from xybern.values.form import encode

Opened = tuple[bytes, bytes, Record, bytes | None]  # These are the leaf hash, proof, envelope and content.

MALFORMED = (ValueError, ArithmeticError, RecursionError)
LONGEST_LINE = 32 << 20

_ERASED = b'"erased":true,'
_PROOF_LENGTHS = range(0, 64 * HASH_SIZE, HASH_SIZE)
_ORDER = (*Record.__struct_fields__, "position", *Content.__struct_fields__, "erased", "proof")
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")  # These would end a line, or steer a terminal.
# A note must be just as we write it, so that no character of it goes unchecked.
_OUR_NOTE = re.compile(r"(\S+)\n\d+\n\S+\n\n\N{EM DASH} \1 [A-Za-z0-9+/]{90}[AEIMQUYcgkosw048]=\n")


def write_line(position: int, envelope: bytes, content: bytes | None, proof: Iterable[bytes]) -> bytes:
    fields = _without_content(read_record(envelope)) if content is None else content[1:-1] + b","
    return b'%b,"position":%d,%b"proof":"%b"}' % (envelope[:-1], position, fields, hexlify(b"".join(proof)))


def as_text(lines: bytes) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", lines.decode())


def open_line(line: bytes, position: int) -> Opened | None:
    """Give the parts of a line that is as we write it, and whose content is its own. Its proof is not checked."""
    head, _, rest = line.partition(b',"position":%d,' % position)
    fields, found, tail = rest.rpartition(b'"proof":"')
    envelope = head + b"}"
    try:
        proof, record = unhexlify(tail[:-2]), read_record(envelope)
    except MALFORMED:
        return None
    if not found or hexlify(proof) + b'"}' != tail or len(proof) not in _PROOF_LENGTHS:
        return None
    if fields == _without_content(record):
        return leaf_hash(envelope), proof, record, None
    content = b"{%b}" % fields[:-1]
    is_own = fields[-1:] == b"," and is_content_of(record, content)
    return (leaf_hash(envelope), proof, record, content) if is_own else None


def parse(text: bytes) -> dict[str, Any]:
    """Parse a JSON object that every reader takes to mean the same. Anything else comes back empty."""
    try:
        parsed = json.loads(
            text.decode(), object_pairs_hook=without_repeats, parse_float=_exact, parse_constant=_refuse
        )
    except MALFORMED:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def as_written(fields: object) -> bytes:
    """Give the line that we would write for these fields. An unknown one is kept, and so fails its hash."""
    if not isinstance(fields, dict):
        return b""
    ordered = _in_order(fields, _ORDER)
    try:
        if isinstance(signature := fields.get("signature"), dict):
            ordered["signature"] = _in_order(signature, Signature.__struct_fields__)
        if "arguments" in fields:
            ordered["arguments"] = Raw(encode(fields["arguments"]))
        return to_json(ordered)
    except MALFORMED:
        return b""


def embedded_checkpoint(note: object, key: str) -> Checkpoint:
    """Open the checkpoint of an export or receipt with the caller's key. No key in the file is ever trusted."""
    if not isinstance(note, str) or not _OUR_NOTE.fullmatch(note):
        raise Flawed("changed", "The checkpoint is malformed.")
    try:
        return open_checkpoint(note, key)
    except BadEvidence:
        raise Flawed(
            "unsigned",
            "The checkpoint was not signed by this key. If the workspace has rotated its key, give the one that was"
            " in use at the time: `xybern ledger key --all` lists them.",
        ) from None


def _without_content(record: Record) -> bytes:
    return b"" if record.digest is None else _ERASED


def _in_order(fields: dict[str, Any], order: tuple[str, ...]) -> dict[str, Any]:
    return {name: fields[name] for name in order if name in fields} | fields


def _exact(digits: str) -> float:
    number = float(digits)
    if Decimal(repr(number)) != Decimal(digits):
        raise ValueError("The number says more than a float holds")
    return number


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
