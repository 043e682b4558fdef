"""Connected processes use these routes."""

import asyncio
import time
from typing import Annotated, Any

from msgspec import Meta, Struct, json
from msgspec.structs import asdict, replace
from starlette.concurrency import run_in_threadpool

from xybern.exceptions import ConfigError
from xybern.ledger.keys import from_base64url, to_base64url
from xybern.ledger.statements import charter_statement
from xybern.model.access import Forbidden
from xybern.model.admin import LogQuery
from xybern.model.agents import Process
from xybern.model.names import agent_key
from xybern.model.record import Signature
from xybern.model.request import ChainState, History, Request, Sender
from xybern.protocol import wire
from xybern.server.admission import MAX_WATCHES, SMALL
from xybern.server.api import batches
from xybern.server.api.endpoints import ApiCall, Endpoint
from xybern.server.api.signed import Signed, read_batch, read_request
from xybern.server.callers import Caller
from xybern.server.decisions import ServerStages
from xybern.values.form import MAX_MESSAGE
from xybern.workspace.audit import rotation
from xybern.workspace.directory import agents, processes
from xybern.workspace.ledger import records, tree
from xybern.workspace.state import chains, controls, escalations, history
from xybern.workspace.storage.transaction import Transaction

_MAX_REPORT = 64 << 10
_LARGE_BATCH = 128 << 10  # A thread reads a smaller one within a few milliseconds.


class BatchSchema(Struct):
    """A batch holds one agent's journal lines: ["entry", record, content], ["finished", ...] or ["profile", ...]."""

    # This is for OpenAPI, since no schema can be made of `wire.Batch`, which holds raw JSON.
    id: wire.RecordId
    agent: wire.Name
    lines: list[list[Any]]


class SignedBatchSchema(Struct):
    """`signature` is what the header would be if the batch, byte for byte, were a request of its own."""

    batch: BatchSchema
    signature: str


class DeliverySchema(Struct):
    """Batches are taken in order until one is refused. Each key that signed is registered for its batch's agent."""

    batches: Annotated[list[SignedBatchSchema], Meta(max_length=wire.MAX_BATCHES)]


async def identify(call: ApiCall) -> wire.Identity:
    assert call.caller.key is not None
    return wire.Identity(call.caller.tenant.workspace.name, call.caller.key, time.time())


async def log_out(call: ApiCall) -> None:
    caller, key = call.caller, call.caller.key
    if key is None or key.person is None:
        raise Forbidden("Only a key from a browser's login can revoke itself. Ask an admin: `xybern keys revoke`.")
    await run_in_threadpool(caller.admin_api.revoke_key, key.id)


async def register(call: ApiCall) -> wire.Credential:
    caller, registration = call.caller, call.read(wire.Registration)
    credential = await run_in_threadpool(_enrol, caller, registration.name, from_base64url(registration.public_key))
    return wire.Credential(credential, caller.tenant.workspace.origin)


async def decide(call: ApiCall) -> wire.DecisionResponse:
    caller, signed = call.caller, _signed(call)
    assert caller.key is not None
    sent = read_request(signed, caller.key)
    assert sent.request.sender is not None
    await _require_signer(caller, sent.request.agent, sent.request.sender.signature)
    decided = await caller.tenant.decider.decide(ServerStages(caller.tenant.decider, sent))
    record, usage = decided.entry.record, None if decided.usage is None else str(decided.usage)
    return wire.DecisionResponse(
        record.id, decided.verdict, record.rule or "", record.reason or "", record.escalation_id, usage
    )


async def deliver(call: ApiCall) -> wire.Receipt:
    async with call.caller.tenant.batch_slots:
        batch_record, lines = await run_in_threadpool(read_batch, _signed(call))
        agent = batch_record.record.agent or ""
        await _require_signer(call.caller, agent, batch_record.record.signature)
        await run_in_threadpool(batches.take, call.caller, agent, lines, batch_record)
    return wire.Receipt(batch_record.record.id)


async def deliver_many(call: ApiCall) -> list[wire.Receipt]:
    caller, origin = call.caller, call.caller.tenant.workspace.origin

    def take(sent: wire.SignedBatch) -> wire.Receipt:
        batch_record, lines = read_batch(Signed(origin, bytes(sent.batch), sent.signature))
        agent, signature = batch_record.record.agent or "", batch_record.record.signature
        assert signature is not None
        if (signer := (agent_key(agent), signature.key)) not in caller.tenant.signers:
            _enrol(caller, agent, from_base64url(signature.key))
            caller.tenant.signers.add(signer)
        batches.take(caller, agent, lines, batch_record)
        return wire.Receipt(batch_record.record.id)

    async with caller.tenant.batch_slots:
        return await run_in_threadpool(lambda: list(map(take, json.decode(call.body, type=wire.Delivery).batches)))


async def watch(call: ApiCall) -> wire.WatchResponse:
    caller, asked = call.caller, call.read(wire.Watch)
    response = await caller.reading(lambda tx: _watch_response(tx, caller, asked))
    if response.state is not None or response.resolved or not asked.wait:
        return response
    changed = caller.tenant.notifier.watch(asked.revision, asked.escalations)
    hung_up = asyncio.ensure_future(call.request.receive())
    waits: list[asyncio.Future[Any]] = [changed, hung_up, asyncio.ensure_future(call.server_state.closing.wait())]
    try:
        done, _ = await asyncio.wait(waits, timeout=asked.wait, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    return await caller.reading(lambda tx: _watch_response(tx, caller, asked)) if changed in done else response


async def marks(call: ApiCall) -> History:
    caller, scopes = call.caller, call.read(wire.Scopes)
    assert caller.key is not None
    request = Request("", "", {}, **asdict(scopes), sender=Sender(caller.key))
    return await caller.reading(lambda tx: history.of(tx, request))


async def trail(call: ApiCall) -> ChainState | None:
    caller, session = call.caller, call.read(wire.Scopes).session

    def read(tx: Transaction) -> ChainState | None:
        assert caller.key is not None
        found = chains.latest_trail(
            tx, session, list(caller.tenant.keyring(tx).principals_in(caller.key.session_namespace))
        )
        if found is None or found.prompt is None:
            return found
        first = records.decisions(tx, LogQuery(chain=found.chain, limit=1))
        sent_it = first == records.decisions(tx, LogQuery(chain=found.chain, limit=1, sender=caller.name))
        return found if sent_it else replace(found, prompt=None)  # Others may resume a run, but not read its prompt.

    return await caller.reading(read)


async def handoff(call: ApiCall) -> ChainState | None:
    caller, id = call.caller, call.read(wire.HandoffQuery).id

    def read(tx: Transaction) -> ChainState | None:
        if (found := chains.state_under(tx, id)) is not None:
            caller.require_agent(tx, found.agent or "")
        return found

    return await caller.reading(read)


async def announce(call: ApiCall) -> None:
    if len(call.body) > _MAX_REPORT:
        raise wire.TooLarge(f"A process's report is over the limit of {_MAX_REPORT:,} bytes")
    caller, process = call.caller, call.read(Process)

    def write(tx: Transaction) -> None:
        if processes.sender_of(tx, process.id) not in (None, caller.name):
            raise Forbidden("That process was announced with another key")
        processes.announce(tx, replace(process, sender=caller.name))

    await caller.writing(write)


def _enrol(caller: Caller, agent: str, public_key: bytes) -> str:
    if len(public_key) != 32:
        raise ConfigError("public_key must be the 32 bytes of an Ed25519 key, in base64url")
    with caller.tenant.workspace.writing() as tx:
        caller.require_agent(tx, agent)
        caller.tenant.keyring(tx).require_unretired(to_base64url(public_key))
        return agents.enrol(tx, agent, public_key, caller.name)


def _signed(call: ApiCall) -> Signed:
    return Signed(call.caller.tenant.workspace.origin, call.body, call.request.headers.get(wire.SIGNATURE_HEADER))


async def _require_signer(caller: Caller, agent: str, signature: Signature | None) -> None:
    assert signature is not None
    signer = agent_key(agent), signature.key
    if signer not in caller.tenant.signers:
        if await caller.reading(lambda tx: agents.credential_of(tx, agent, from_base64url(signature.key))) is None:
            raise wire.UnknownSigner(f"The key that signed this is not registered for {agent}")
        caller.tenant.signers.add(signer)


def _watch_response(tx: Transaction, caller: Caller, asked: wire.Watch) -> wire.WatchResponse:
    assert caller.key is not None
    caller.tenant.keyring(tx).valid(caller.key.id, tx.now)  # It may have been revoked during the wait.
    resolved = escalations.resolved(tx, asked.escalations)
    for id in resolved:
        if not caller.may_use(tx, escalations.find(tx, id).agent):
            resolved[id] = "cancelled"  # It is not told the answer, and its other holds are not kept waiting.
    signer, state = tree.signing_key(tx).signer, caller.tenant.workspace.state(tx)
    response = wire.WatchResponse(tx.secrets.origin, to_base64url(signer.public), None, None, resolved)
    if state.revision != asked.revision:
        if asked.only_changes:
            state = controls.state(tx, since=asked.revision)
        state = replace(state, key_limit=caller.tenant.keyring(tx).limit(caller.key.id))
        state = state.seen_by(caller.key.termination_scope)
        response.state, response.successions = replace(state, charter=None), rotation.successions(tx)
        if state.charter is not None and state.charter_version != asked.charter_version:
            signature = signer.sign(charter_statement(response.origin, state.charter_version, state.charter))
            response.state, response.charter_signature = state, to_base64url(signature)
    return response


ENDPOINTS = (
    Endpoint(  # Routes are tried in order, and this is the busiest.
        *("POST", "/decisions", "agent", decide, "Decide one action", wire.DecisionRequest, wire.DecisionResponse),
        signed=True,
        rechecks_key=True,
        max_body=MAX_MESSAGE,
        offload_over=SMALL,
    ),
    Endpoint("GET", "/me", "agent", identify, "This key, its workspace and the time", None, wire.Identity),
    Endpoint("DELETE", "/me", "agent", log_out, "Revoke this key, if a login made it"),
    Endpoint("POST", "/agents", "agent", register, "Register an agent's key", wire.Registration, wire.Credential),
    Endpoint(
        *("POST", "/batches", "agent", deliver, "Deliver an agent's journal", BatchSchema, wire.Receipt),
        signed=True,
        offload_over=_LARGE_BATCH,
    ),
    Endpoint(
        *("POST", "/agents/batches", "agent", deliver_many, "Deliver many journals", DeliverySchema),
        returns=list[wire.Receipt],
        offload_over=_LARGE_BATCH,
    ),
    Endpoint(
        *("POST", "/watch", "agent", watch, "Wait for the mode, Charter, stops or answers"),
        takes=wire.Watch,
        returns=wire.WatchResponse,
        at_once=MAX_WATCHES,
    ),
    Endpoint("GET", "/history", "agent", marks, "What a session and chain have done", wire.Scopes, History),
    Endpoint(
        "GET", "/trail", "agent", trail, "Where a session's latest chain had got to", wire.Scopes, ChainState | None
    ),
    Endpoint("GET", "/handoff", "agent", handoff, "What a hand-off gave", wire.HandoffQuery, ChainState | None),
    Endpoint("POST", "/processes", "agent", announce, "Say that a process is alive", Process),
)
