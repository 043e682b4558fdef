"""What agents and workspaces sign is defined so that a record alone is enough to check it.

A decision that was asked of a server carries its agent's signature. Records that came from a journal are covered
by a record of the kind `batch`, which carries the signature, and whose content lists their claims.
"""

from collections.abc import Iterable

from msgspec import Raw

from xybern.ledger.keys import from_base64url, is_signed
from xybern.model.names import time_of
from xybern.model.record import Content, Entry, Line, Record, sha256, to_json


def statement(origin: str, record: Record, content_digest: str | None, request_digest: str) -> bytes:
    """Give what an agent signs. The id holds the time, and the request's digest covers whatever else was sent."""
    return to_json(("xybern-request-v1", origin, *_question(record), content_digest, request_digest))


def is_signed_by_agent(origin: str, record: Record) -> bool:
    """Say whether the key in the record signed it. That the key is the agent's is shown by an `agent.enrol` record."""
    signature = record.signature
    if signature is None:
        return False
    message = statement(origin, record, signature.content or record.digest, signature.request)
    try:
        return is_signed(from_base64url(signature.key), from_base64url(signature.value), message)
    except ValueError:
        return False


def claim(record: Record) -> str:
    """Give what a process says of a record that it made itself. The record's digest must be set."""
    return sha256(to_json((*_question(record), record.verdict, record.rule, record.enforced, record.digest)))


def record_of_batch(id: str, agent: str, lines: Iterable[Line]) -> Entry:
    """Make the record for a batch. Its salt is a constant, since each claim is salted already."""
    claims = []
    for line in lines:
        if type(line) is Entry:
            line.seal()
            claims.append(claim(line.record))
    batch_record = Entry(
        Record(id, time_of(id), "batch", agent), Content(Raw(to_json({"claims": claims})), salt="batch")
    )
    batch_record.seal()
    return batch_record


def charter_statement(origin: str, version: int, text: str) -> bytes:
    """Give what a workspace signs when it hands its Charter to a process."""
    return to_json(("xybern-charter-v1", origin, version, sha256(text.encode())))


def succession_statement(origin: str, public_key: str) -> bytes:
    """Give what a workspace's key signs of the one that replaces it."""
    return to_json(("xybern-succession-v1", origin, public_key))


def _question(r: Record) -> tuple[object, ...]:
    return r.id, r.kind, r.agent, r.action, r.target, r.session, r.chain, r.step, r.user
