"""These checks apply to records whose bytes are known to be genuine, wherever they were read from."""

import tempfile
from collections.abc import Iterator

import msgspec

from xybern.ledger.checkpoint import BadEvidence, Checkpoint, open_checkpoint
from xybern.ledger.signatures import Signatures
from xybern.model.evidence import ENROL, ERASE, EXPIRE, ROTATE, Flaw, How, Verification
from xybern.model.names import agent_key
from xybern.model.record import Record, sha256, to_json

_IN_MEMORY = 4096  # Further erased records wait in a temporary file.
_LONGEST_ID = 64


class Flawed(BadEvidence):
    def __init__(self, how: How, message: str, position: int | None = None, id: str | None = None) -> None:
        super().__init__(message)
        self.flaw = Flaw(how, message, position, id)


def flawed_record(how: How, position: int, id: object, what: str) -> Flawed:
    """`id` is as it was found, and may be anything."""
    known = id[:_LONGEST_ID] if isinstance(id, str) else None
    return Flawed(how, f"Record {position}{f' ({known})' if known else ''} {what}.", position, known)


def is_content_of(record: Record, content: bytes) -> bool:
    return sha256(content) == record.digest


def detail_of(content: bytes | None) -> dict[str, object]:
    """Give the detail of an administrative record."""
    detail: dict[str, object] = msgspec.json.decode(content)["arguments"] if content else {}
    return detail


def signed_by_any(note: str, keys: list[str]) -> Checkpoint:
    """Open an earlier checkpoint, which a key that has since been retired may have signed."""
    for key in keys:
        try:
            return open_checkpoint(note, key)
        except BadEvidence:
            continue
    raise Flawed("unsigned", "The earlier checkpoint was not signed by this ledger's key, nor by one that it retired.")


def cut_since(earlier: Checkpoint, size: int) -> Flawed:
    message = f"The earlier checkpoint covers {earlier.size:,} records, and this has only {size:,}."
    return Flawed("cut short", message, size)


def rewritten_since(earlier: Checkpoint) -> Flawed:
    return Flawed("rewritten", f"The first {earlier.size:,} records are not those that the earlier checkpoint covers.")


class Erasures:
    """This knows what the erasures on record account for."""

    def __init__(self) -> None:
        self._named: dict[str, int] = {}
        self._expiries: list[tuple[int, str]] = []  # Each has a position, and the last id covered.

    def add(self, position: int, record: Record) -> None:
        """Add records in order of position. Those of other kinds are passed over."""
        if record.kind != "admin" or record.target is None:
            return
        if record.action == ERASE:
            self._named[record.target] = position
        elif record.action == EXPIRE:
            while self._expiries and self._expiries[-1][1] <= record.target:
                self._expiries.pop()
            self._expiries.append((position, record.target))

    def covering(self, position: int, id: str) -> int | None:
        """Give the position of an erasure that accounts for this decision's content."""
        for at, last_id in self._expiries:
            if at > position and id <= last_id:
                return at
        at = self._named.get(id, -1)
        return at if at > position else None


class Audit:
    """An audit follows a whole ledger, in order. Its result stands only once its `with` block has ended."""

    def __init__(self, origin: str) -> None:
        self.retired_keys: list[str] = []
        self._signatures = Signatures(origin)
        self._result = Verification()
        self._agents_keys: set[tuple[str, object]] = set()
        self._erasures = Erasures()
        self._erased: list[tuple[int, str]] = []  # An erasure is recorded after what it erases.
        self._spool = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115

    def __enter__(self) -> "Audit":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._spool.close()
        # It comes before any flaw that was found since.
        if (forged := self._signatures.first_forged()) and (error is None or isinstance(error, Flawed)):
            raise not_agents_own(*forged)

    def take(self, position: int, record: Record, content: bytes | None) -> None:
        if content is None and record.digest is not None:
            self._note_erased(position, record)
        if record.signature is not None:
            self._check_signature(position, record)
        if record.kind == "admin":
            self._erasures.add(position, record)
            if record.action == ENROL:
                self._agents_keys.add((agent_key(record.target or ""), detail_of(content).get("public")))
            elif record.action == ROTATE:
                self.retired_keys.append(str(detail_of(content).get("retired")))

    def finish(self, records: int) -> Verification:
        for position, id in self._all_erased():
            if self._erasures.covering(position, id) is None:
                raise content_removed(position, id)
            self._result.erased += 1
        self._result.records = records
        return self._result

    def _note_erased(self, position: int, record: Record) -> None:
        if record.verdict is None:  # Only decisions are ever erased.
            raise content_removed(position, record.id)
        self._erased.append((position, record.id))
        if len(self._erased) == _IN_MEMORY:
            self._spool.write(to_json(self._erased) + b"\n")
            self._erased.clear()

    def _all_erased(self) -> Iterator[tuple[int, str]]:
        self._spool.seek(0)
        for line in self._spool:
            yield from msgspec.json.decode(line)
        yield from self._erased

    def _check_signature(self, position: int, record: Record) -> None:
        assert record.signature is not None
        if (agent_key(record.agent or ""), record.signature.key) not in self._agents_keys:
            raise flawed_record("unsigned", position, record.id, "is signed with a key that its agent never enrolled")
        self._signatures.add(position, record)
        self._result.signatures += 1


def not_agents_own(position: int, record: Record) -> Flawed:
    return flawed_record("unsigned", position, record.id, "is not what its agent signed")


def content_removed(position: int, id: str) -> Flawed:
    return flawed_record("changed", position, id, "has had its content removed, with no erasure on record")
