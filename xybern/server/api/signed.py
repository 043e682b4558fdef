"""This module reads a process's signed requests. It trusts nothing in them, and masks them again."""

import re
import time
from datetime import UTC, datetime, timedelta
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from xybern.exceptions import ConfigError
from xybern.ledger.keys import from_base64url, is_signed, to_base64url
from xybern.ledger.statements import record_of_batch, statement
from xybern.model.access import ApiKey, Unauthenticated
from xybern.model.agents import Pin, Profile
from xybern.model.inputs import inputs_of, with_inputs
from xybern.model.names import first_id_at
from xybern.model.record import (
    MAX_PROMPT,
    Content,
    Entry,
    Line,
    Record,
    RecordKind,
    Signature,
    TokenUse,
    agent_of,
    content_of,
    sha256,
    to_json,
    with_origins,
)
from xybern.model.request import Binding, Request, Sender
from xybern.protocol.wire import MAX_NAME, MAX_REASON, MAX_SKEW, RECORD_ID, SHA256, Batch, DecisionRequest, TooLarge
from xybern.server.decisions import VerifiedRequest
from xybern.values.form import require_few_values, snapshot
from xybern.values.masking import mask, mask_text
from xybern.values.shortening import MAX_STORED, is_shortened
from xybern.workspace.ledger.records import read_content

_KINDS: tuple[RecordKind, RecordKind] = ("action", "handoff")
_read_request = msgspec.json.Decoder(DecisionRequest).decode
_read_batch = msgspec.json.Decoder(Batch).decode
_is_record_id = re.compile(RECORD_ID).match
_is_sha256 = re.compile(SHA256).match
_names_in = attrgetter(
    "agent", "action", "rule", "session", "chain", "target", "user", "on_behalf_of", "trace_id", "handoff_id"
)
_MAX_CONTEXT = 1 << 20
_EPOCH = datetime.fromtimestamp(0, UTC)
# A record may be from a clock that has since been put right. With no limit, one could head the log for ever.
_MAX_AHEAD = timedelta(days=1)


class Signed(NamedTuple):
    """This is a request as it arrived."""

    origin: str
    body: bytes
    header: str | None

    def check(self, record: Record, content_digest: str | None) -> Signature:
        """Give the signature, if it is over this request. The caller must check whose key made it."""
        if self.header is None:
            raise Unauthenticated("This request must be signed: it has no Xybern-Signature header")
        key, _, value = self.header.partition(".")
        public = from_base64url(key) if len(key) == 43 else b""
        signature = Signature(to_base64url(public), value, sha256(self.body))  # A key's last letter has four spellings.
        message = statement(self.origin, record, content_digest, signature.request)
        if (len(public), len(value)) != (32, 86) or not is_signed(public, from_base64url(value), message):
            raise Unauthenticated("The signature does not match this request")
        skew = int(record.id[4:18], 16) / 1e6 - time.time()
        if abs(skew) > MAX_SKEW:
            raise Unauthenticated(
                f"The request is stale: its time is {skew:+.0f} s from the server's. Check the clock."
            )
        return signature


def read_request(signed: Signed, key: ApiKey) -> VerifiedRequest:
    require_few_values(signed.body, spare=MAX_STORED)
    body = _read_request(signed.body)
    digest, kind = sha256(body.content), _KINDS[body.target is not None]
    asking = Record(body.id, _EPOCH, kind, body.agent, body.action, session=body.session, chain=body.chain)
    asking.step, asking.target, asking.user = body.step, body.target, body.user
    signature = signed.check(asking, digest)

    sent = read_content(body.content)
    arguments = msgspec.json.decode(sent.arguments) if body.arguments is None else body.arguments
    if (arguments is None) != (body.reported is not None):
        raise ConfigError("A request holds either the arguments or what the process reported, and not both")
    arguments, content = masked_content(arguments, sent)
    if not content.salt or to_json(content) != bytes(body.content):
        # With the old salt forgotten, the digest that was signed gives no way to guess what is now masked.
        content.salt, signature.content = "", digest
    binding = conversation_of(body.session) if body.binding is None else body.binding
    request = Request(
        *(body.agent, body.action, arguments, body.id, time.time(), body.session, body.chain, body.step, body.user),
        target=body.target,
        content=content,
        linked_session=body.linked_session,
        pin=body.pin and _masked(body.pin),
        trace_id=body.trace_id,
        binding=Binding(binding, _masked_context(body.context), body.resource or body.binding or ""),
        held=body.held,
        attributes=body.attributes and snapshot(body.attributes)[0],
        server=inputs_of(sent).server,
        sender=Sender(key, signature, "client" if body.reported else None),
    )
    return VerifiedRequest(request, len(signed.body), body.hops, body.facts, body.charter_version, body.reported)


def read_batch(signed: Signed) -> tuple[Entry, list[Line]]:
    """Give the batch's signed record, and its lines as they may be kept."""
    batch = _read_batch(signed.body)
    batch_record = record_of_batch(batch.id, batch.agent, batch.lines)
    batch_record.record.signature = signed.check(batch_record.record, batch_record.record.digest)
    if set(map(agent_of, batch.lines)) - {batch.agent}:
        raise ConfigError(f"A batch that {batch.agent} signed holds another agent's line")
    _check_records([line.record for line in batch.lines if type(line) is Entry], batch.id)
    return batch_record, list(map(_as_kept, batch.lines))


def masked_content(arguments: object, sent: Content) -> tuple[dict[str, object], Content]:
    """Give the arguments to judge, and the content to keep."""
    prompt = sent.prompt and mask_text(sent.prompt[:MAX_PROMPT])
    if len(sent.salt) > 64 or (sent.arguments_sha256 is not None and not _is_sha256(sent.arguments_sha256)):
        raise ConfigError("The content's salt or arguments_sha256 is malformed")
    if arguments is None:
        content = Content(prompt=prompt, arguments_sha256=sent.arguments_sha256, salt=sent.salt)
        return {}, with_origins(with_inputs(content, inputs_of(sent)), sent.origins)
    judged, encoded = snapshot(arguments)
    content = content_of(judged, encoded, sent.prompt)
    if sent.arguments_sha256 is not None and is_shortened(encoded):  # Only the process has seen the whole.
        content.arguments_sha256 = sent.arguments_sha256
    content = with_inputs(content, inputs_of(sent))
    return judged, with_origins(replace(content, salt=sent.salt), sent.origins)


def conversation_of(session: str) -> str:
    """Give the session, unless its id is one that a client makes up for each process, request or run."""
    return "" if session.startswith(("proc_", "req_", "ses_")) else session


def _masked_context(context: dict[str, object]) -> dict[str, object]:
    if context and len(to_json(context)) > _MAX_CONTEXT:
        raise TooLarge(f"A request's context is over the limit of {_MAX_CONTEXT:,} bytes")
    return mask(context) if context else {}


def _as_kept(line: Line) -> Line:
    if isinstance(line, Profile):
        _check_names(line.name, line.framework, *(tool.name for tool in line.tools))
        tools = [replace(tool, description=tool.description and mask_text(tool.description)) for tool in line.tools]
        return replace(line, tools=tools, pins=list(map(_masked, line.pins)))
    if isinstance(line, TokenUse):
        _check_names(line.model, line.session, line.chain, line.user)
        if not _is_record_id(line.id) or line.id > first_id_at(datetime.now(UTC) + _MAX_AHEAD):
            raise ConfigError("The id of a count of tokens is malformed, or from the future")
    if isinstance(line, Entry):
        line.record.basis = "outage" if line.record.basis == "outage" else "client"
        if (sent := line.content) is not None:
            _, content = masked_content(msgspec.json.decode(sent.arguments), sent)
            line.content = content if content == sent else replace(content, salt="")
    return line


def _check_records(records: list[Record], batch_id: str) -> None:
    latest = datetime.now(UTC) + _MAX_AHEAD
    latest_id = first_id_at(latest)
    for r in records:
        if r.kind != ("action" if r.target is None else "handoff") or r.verdict is None or r.action is None:
            raise ConfigError("A process can record only actions and hand-offs, each with its verdict")
        if r.signature or r.sender or r.escalation_id:
            raise ConfigError("A record's signature, sender and escalation are the server's to write")
        if not _is_record_id(r.id) or r.id == batch_id or r.time.tzinfo is None or not _EPOCH < r.time < latest:
            raise ConfigError("A record's id is malformed, or its time is in the future")
        if r.id > latest_id or not 0 <= (r.step or 0) < 1 << 53:
            raise ConfigError("A record's id is from the future, or its step is out of range")
        if len(r.reason or "") > MAX_REASON or len(r.other_handoffs) > MAX_NAME:
            raise ConfigError("A record's reason, or its list of hand-offs, is too long")
    _check_names(*chain.from_iterable(_names_in(r) + r.other_handoffs for r in records))


def _check_names(*names: str | None) -> None:
    if max(map(len, filter(None, names)), default=0) > MAX_NAME:
        raise ConfigError(f"A name is over the limit of {MAX_NAME} characters")


def _masked(pin: Pin) -> Pin:
    _check_names(pin.server, pin.tool, pin.digest)
    return replace(pin, definition=mask(pin.definition))
