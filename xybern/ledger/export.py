"""An export is a signed checkpoint, then every record in order.

Each line carries the hashes that lead from it to one that an earlier line has proved, which is one hash on average.
So each is checked against the signature as it is read, and recomputing hashes cannot hide which was changed.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from xybern.ledger.audit import Audit, Flawed, cut_since, flawed_record, rewritten_since, signed_by_any
from xybern.ledger.checkpoint import Checkpoint
from xybern.ledger.lines import Opened, as_written, embedded_checkpoint, open_line, parse
from xybern.ledger.merkle import HASH_SIZE, Frontier, Subtree, node_hash, split
from xybern.model.evidence import Verification
from xybern.model.record import to_json
from xybern.model.replay import Progress

FORMAT = "xybern-export-v1"

Lines = Iterator[tuple[int, bytes]]  # Each line has its number in the file.

_PROGRESS_EVERY = 4096


def header(checkpoint: str) -> bytes:
    return to_json({"format": FORMAT, "checkpoint": checkpoint}) + b"\n"


def proofs(leaves: Sequence[bytes], first: int, size: int, subtree: Subtree) -> list[list[bytes]]:
    """Give each record of the subtree at `first` the right halves of all the subtrees that it begins."""
    found: list[list[bytes]] = [[] for _ in leaves]

    def root(start: int, end: int) -> bytes:
        if end - start == 1:
            return leaves[start]
        middle = split(start, end)
        left, right = root(start, middle), root(middle, end)
        found[start].append(right)
        return node_hash(left, right)

    root(0, len(leaves))
    start, end, above = 0, size, []
    while end - start > len(leaves):
        middle = split(start, end)
        if start == first:
            above.append(subtree(middle, end))
        start, end = (start, middle) if first < middle else (middle, end)
    found[0] += reversed(above)
    return found


def verify(heading: dict[str, Any], lines: Lines, key: str, earlier: str | None, progress: Progress) -> Verification:
    """`heading` is the first line, and `lines` are the rest."""
    if heading.keys() != {"format", "checkpoint"} or heading["format"] != FORMAT:
        raise Flawed("missing", "The first line is not the signed checkpoint that an export begins with.")
    checkpoint = embedded_checkpoint(heading["checkpoint"], key)
    owed = [checkpoint.root] if checkpoint.size else []  # These are the roots still to come, the next one last.
    prefix, prefix_size = Frontier(), _claimed_size(earlier)
    position = 0
    with Audit(checkpoint.origin) as audit:
        for number, line in lines:
            if not owed:
                what = f"on line {number} was inserted: the checkpoint covers only {checkpoint.size:,}"
                raise flawed_record("inserted", position, parse(line).get("id"), what)
            opened = _proved(line, position, owed) or _proved(as_written(parse(line)), position, owed)
            if opened is None:
                raise _diagnose(number, line, lines, position, owed, checkpoint)
            audit.take(position, opened[2], opened[3])
            if position < prefix_size:
                prefix.extend(opened[:1])
            position += 1
            if not position % _PROGRESS_EVERY:
                progress(position, checkpoint.size)
        if owed or position != checkpoint.size:
            raise _cut_short(position, checkpoint)
        result = audit.finish(position)
    if earlier is not None:
        then = signed_by_any(earlier, [key, *audit.retired_keys])
        if then.size > position:
            raise cut_since(then, position)
        if (prefix.size, prefix.root()) != (then.size, then.root):
            raise rewritten_since(then)
    return result


def _claimed_size(note: str | None) -> int:
    """Its signature is checked at the end, when the keys that the ledger has retired are known."""
    size = re.match(r".*\n(\d{1,18})\n", note or "")
    return int(size[1]) if size else 0


def _proved(line: bytes, position: int, owed: list[bytes]) -> Opened | None:
    """If the line leads to the root that is owed, the hashes that took it there are owed instead."""
    opened = open_line(line, position)
    if opened is None:
        return None
    node, proof, _, _ = opened
    siblings = []
    while proof:
        sibling, proof = proof[:HASH_SIZE], proof[HASH_SIZE:]
        node = node_hash(node, sibling)
        siblings.append(sibling)
    if node != owed[-1]:
        return None
    owed[-1:] = siblings[::-1]
    return opened


def _diagnose(number: int, line: bytes, rest: Lines, position: int, owed: list[bytes], signed: Checkpoint) -> Flawed:
    """Say why the line is not the record that belongs at `position`, which the rest of the file shows."""

    def is_genuine(fields: dict[str, Any]) -> bool:
        return _proved(as_written(fields), position, owed[-1:]) is not None

    fields = parse(line)
    id, claimed = fields.get("id") or _apparent_id(line), fields.get("position")
    comes_later = type(claimed) is int and position < claimed < signed.size
    wanted = re.compile(rb'"position"\s*:\s*(?:%d|%d)\b' % (position, fields["position"] if comes_later else position))
    genuine, is_repeated, is_last = None, False, True
    for later_number, later in rest:
        is_last = False
        if wanted.search(later):
            other = parse(later)
            genuine = genuine or ((later_number, other["id"]) if is_genuine(other) else None)
            is_repeated = is_repeated or (comes_later and other.get("position") == claimed)

    if genuine is not None and comes_later and not is_repeated:
        what = f"was reordered: it belongs on line {number}, and is on line {genuine[0]}"
        return flawed_record("reordered", position, genuine[1], what)
    if genuine is not None:
        return flawed_record("inserted", position, id, f"on line {number} was inserted, ahead of the genuine one")
    if comes_later and not is_genuine(fields | {"position": position}):
        what = f"is missing: line {number} holds record {claimed} in its place"
        return flawed_record("missing", position, None, what)
    if not fields and is_last and not line.endswith(b'"}'):
        return _cut_short(position, signed)
    why = "" if fields else ": it is not a JSON object, repeats a key, or holds a number that no float is"
    return flawed_record("changed", position, id, f"on line {number} was changed{why}")


def _apparent_id(line: bytes) -> str | None:
    found = re.search(rb'"id"\s*:\s*"(rec_\w+)"', line)
    return found[1].decode() if found else None


def _cut_short(position: int, signed: Checkpoint) -> Flawed:
    message = f"The file is cut short before record {position}: the checkpoint covers {signed.size:,} records."
    return Flawed("cut short", message, position)
