"""The journal carries these records, and the ledger keeps them."""

import hashlib
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from xybern.decision import Decision, Outcome
from xybern.model.agents import Profile
from xybern.model.evaluation import Charge, Verdict
from xybern.model.names import record_id
from xybern.model.origins import ValueOrigin
from xybern.values.form import encode
from xybern.values.masking import MASK, mask, mask_encoded, mask_text
from xybern.values.shortening import MAX_STORED, shortened

RecordKind = Literal["action", "handoff", "outcome", "admin", "batch"]
MAX_TOKENS = 1 << 32  # No one model call uses more.
MAX_PROMPT = 100_000  # The ledger keeps this many characters.
MAX_ORIGINS = 64  # A record traces so many values,
MAX_TRACED = 2000  # and none with more characters than this.

to_json = msgspec.json.Encoder().encode
_MASK = MASK.encode()
_NOTHING = Raw(b"null")


class Signature(Struct, omit_defaults=True, gc=False):
    """An agent signs the statement that `ledger/statements.py` defines."""

    key: str  # This is its public key, in base64url like the value.
    value: str
    request: str  # This is the SHA-256 of the request's body.
    content: str | None = None  # This is the digest that was signed, where the server had to mask that content further.


class Record(Struct, omit_defaults=True, gc=False):
    """This is the envelope. Its bytes are the Merkle leaf, and hold nothing that may need erasing."""

    id: str
    time: datetime
    kind: RecordKind
    agent: str | None = None
    action: str | None = None
    verdict: Verdict | None = None
    rule: str | None = None
    reason: str | None = None
    enforced: bool = False
    session: str | None = None
    chain: str | None = None
    step: int | None = None
    target: str | None = None  # This is whom a hand-off or change is for, or an outcome's decision.
    user: str | None = None  # For an administrative change, this is who made it.
    on_behalf_of: str | None = None
    handoff_id: str | None = None
    escalation_id: str | None = None
    basis: str | None = None  # A server notes "client" (evaluated there), "outage" or "unsigned".
    outcome: Outcome | None = None
    result_filtered: bool = False
    digest: str | None = None  # This is the SHA-256 of the content's bytes, salt included.
    trace_id: str | None = None
    other_handoffs: tuple[str, ...] = ()  # Work can fan in from these too, besides `handoff_id`.
    sender: str | None = None  # This is the principal of the API key that it came with.
    signature: Signature | None = None


class Content(Struct, omit_defaults=True, gc=False):
    """This is the part of a record that can be erased. It is masked before it is written anywhere."""

    arguments: Raw = _NOTHING
    prompt: str | None = None  # The person has said this since the chain's previous step.
    arguments_sha256: str | None = None  # This is set only if the arguments are shortened, or not kept.
    salt: str = ""
    origins: tuple[ValueOrigin, ...] = ()  # These say where the values in the arguments came from.
    inputs: Raw = _NOTHING  # See `model/inputs.py`.

    def digest_of_arguments(self) -> str | None:
        """Give the digest of the whole arguments, after masking."""
        return self.arguments_sha256 or (None if self.arguments == _NOTHING else sha256(self.arguments))


class Entry(Struct, tag="entry", array_like=True, gc=False):
    record: Record
    content: Content | None = None

    def seal(self) -> bytes | None:
        """Give the content's bytes, salted, with their digest put in the record."""
        if self.content is None:
            return None
        self.content.salt = self.content.salt or os.urandom(16).hex()
        sealed = to_json(self.content)
        self.record.digest = hashlib.sha256(sealed).hexdigest()
        return sealed

    def decision(self, usage: str | None = None) -> Decision:
        record, content = self.record, self.content or Content()
        arguments = msgspec.json.decode(content.arguments)
        assert record.verdict is not None, "only actions and hand-offs are decisions"
        return Decision(
            verdict=record.verdict,
            rule=record.rule or "",
            reason=record.reason or "",
            id=record.id,
            time=record.time,
            kind=record.kind,
            agent=record.agent,
            action=record.action,
            target=record.target,
            arguments=arguments,
            arguments_sha256=content.digest_of_arguments(),
            enforced=record.enforced,
            session=record.session,
            chain=record.chain,
            step=record.step,
            on_behalf_of=record.on_behalf_of,
            user=record.user,
            outcome=record.outcome,
            result_filtered=record.result_filtered,
            escalation_id=record.escalation_id,
            handoff_id=record.handoff_id,
            usage=usage,
            basis=record.basis,
            trace_id=record.trace_id,
        )


class Finished(Struct, tag="finished", array_like=True, gc=False):
    """This says how an allowed action ended."""

    id: str
    outcome: Outcome
    result_filtered: bool = False
    agent: str = ""  # This agent signs for it on the way to a server.


class TokenUse(Struct, tag="tokens", array_like=True):
    """A model call has used these tokens. The later fields are set only if the call was decided."""

    id: str
    agent: str
    model: str
    tokens: Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
    charges: tuple[Charge, ...] = ()
    enforced: bool = False
    session: str = ""
    chain: str = ""
    user: str | None = None


Line = Entry | Finished | Profile | TokenUse

read_record = msgspec.json.Decoder(Record).decode


def agent_of(line: Line) -> str:
    if isinstance(line, Entry):
        return line.record.agent or ""
    return line.name if isinstance(line, Profile) else line.agent


def sha256(data: bytes | Raw) -> str:
    return hashlib.sha256(data).hexdigest()


def content_of(arguments: dict[str, Any], encoded: bytes, prompt: str | None = None) -> Content:
    """Arguments are masked before they are shortened, since a cut could leave half of a credential unrecognised."""
    prompt = mask_text(prompt[:MAX_PROMPT]) if prompt else None
    arguments, encoded = mask_encoded(arguments, encoded)
    if len(encoded) <= MAX_STORED:
        return Content(Raw(encoded), prompt)
    return Content(Raw(encode(shortened(arguments))), prompt, sha256(encoded))


def with_origins(content: Content, origins: Iterable[ValueOrigin]) -> Content:
    """An origin shows its value only if the stored arguments do, so it gives away nothing that was masked."""
    shown, kept = bytes(content.arguments), []
    for origin in islice(origins, MAX_ORIGINS):
        if origin.value and _shows(shown, origin.value):
            kept.append(origin)
        elif origin.flagged:
            kept.append(replace(origin, value=""))
    return replace(content, origins=tuple(kept))


def _shows(arguments: bytes, value: str) -> bool:
    """A masked PIN could be part of a telephone number by chance, so beside a mask only a whole value counts."""
    spelled = to_json(value)[1:-1]
    if _MASK not in arguments or "@" in value or "://" in value:
        return spelled in arguments
    return any(around % spelled in arguments for around in (b'"%b"', b'":%b,', b'":%b}'))


def admin_entry(change: str, target: str | None, by: str, detail: dict[str, Any]) -> Entry:
    record = Record(record_id(), datetime.now(UTC), "admin", action=change, target=target, user=by)
    return Entry(record, Content(Raw(encode(mask(detail)))) if detail else None)


def key_entry(change: str, target: str, by: str, detail: dict[str, Any]) -> Entry:
    """Make a record of public keys, for verifiers. They are not masked, since one could look like a secret."""
    return Entry(admin_entry(change, target, by, {}).record, Content(Raw(encode(detail))))
