"""This module turns the PyPI client's requests into those that the server decides."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from xybern.model.access import Forbidden
from xybern.model.admin import Conflict, Escalation, LogQuery
from xybern.model.decided import Decided
from xybern.model.evaluation import Evaluation
from xybern.model.names import agent_key, record_id
from xybern.model.record import Content, Record
from xybern.model.request import Binding, Context, Request, Sender
from xybern.protocol.wire import Name
from xybern.server.api.signed import masked_content
from xybern.server.callers import Caller
from xybern.server.compat import arguments, sessions
from xybern.server.decisions import ServerStages, VerifiedRequest
from xybern.workspace.directory.api_keys import Keyring
from xybern.workspace.ledger import records
from xybern.workspace.state import escalations
from xybern.workspace.state.escalations import Fingerprints
from xybern.workspace.storage.transaction import Transaction

UNNAMED = "unnamed"  # This agent takes the actions that the client attributes to none.

Json = dict[str, Any]
Given = Annotated[str, Meta(min_length=1, max_length=1000)]


class Event(Struct, kw_only=True):
    metadata: dict[str, Any] | None = None
    chain_id: Name | None = None
    chain_step: Annotated[int, Meta(ge=0, lt=1 << 53)] | None = None
    parent_decision_id: Name | None = None
    grant_id: Name | None = None
    session_id: Name | None = None


class Intercept(Event):
    action_type: Given
    agent_id: Name | None = None
    action_content: str | None = None


class Instruction(Event):
    source_agent_id: Given
    target_agent_id: Given
    instruction: str | None = None


def observed(raw: msgspec.Raw) -> Intercept | Instruction:
    """Read one event of a batch, where a hand-off has the shape of an action."""
    event = msgspec.json.decode(raw, type=Intercept)
    said = event.metadata or {}
    if event.action_type != "agent_instruction" or "target" not in said:
        return event
    ends = {
        "source_agent_id": event.agent_id or said.get("source") or UNNAMED,
        "target_agent_id": said.get("target_agent_id") or said["target"],
    }
    return msgspec.convert(msgspec.structs.asdict(event) | ends, Instruction)


class UnsignedStages(ServerStages):
    """The client signs nothing, may have a session with a limit of its own, and does not send a held call again."""

    def __init__(self, tx: Transaction, caller: Caller, request: Request, handoff: str | None) -> None:
        assert caller.key is not None
        judged, content = masked_content(request.arguments, Content())
        sender = Sender(caller.key, basis="unsigned")
        request = replace(request, arguments=judged, id=record_id(), time=tx.now / 1e6, content=content, sender=sender)
        super().__init__(
            caller.tenant.decider, VerifiedRequest(request, len(content.arguments), (handoff,) if handoff else ())
        )
        runtime = sessions.runtime(tx, caller, request.session)
        self._charges = runtime.charges(request.session) if runtime else ()
        find = "SELECT fingerprint FROM escalations WHERE workspace = ? AND id = ?"
        self._held_call = None if request.held is None else bytes(tx.sql.value(find, tx.workspace, request.held))

    async def decide(self) -> Decided:
        return await self.decider.decide(self)

    def evaluate(self, request: Request, context: Context) -> Evaluation:
        evaluation = super().evaluate(request, context)
        return replace(evaluation, charges=evaluation.charges + self._charges)

    def fingerprints(self, request: Request, evaluation: Evaluation) -> Fingerprints | None:
        """Only masked arguments are left of a held call, so it is known by its escalation's own fingerprint."""
        if self._held_call:
            return Fingerprints(self._held_call, self._held_call)
        prints = super().fingerprints(request, evaluation)
        return prints and prints._replace(scope=None)  # This client may cut arguments short, so no approval stands.

    def check_sender(self, tx: Transaction, keyring: Keyring, sender: Sender) -> None:
        request = self.sent.request
        _require_keyless(tx, request.agent)
        if request.held is not None and escalations.find(tx, request.held).status != "approved":
            raise Conflict("The approval has just been used")  # Nobody would wait on a new escalation.


def stages_for(tx: Transaction, caller: Caller, event: Intercept | Instruction, enforced: bool) -> UnsignedStages:
    parent, runtime = _own(tx, caller, event.parent_decision_id), sessions.runtime(tx, caller, event.session_id)
    if isinstance(event, Instruction):
        text = {"instruction": event.instruction} if event.instruction else {}
        request = Request(event.source_agent_id, "handoff", text, target=event.target_agent_id)
    else:
        inherited = (parent.target or parent.agent) if parent else runtime.agent if runtime else None
        recovered = arguments.recover(event.action_content, event.metadata or {}, tx.secrets)
        request = Request(event.agent_id or inherited or UNNAMED, event.action_type, recovered)

    # What the request says of its grant is only a hint. The grant follows from hand-offs that we have recorded.
    anchor = parent or (None if event.chain_id else _own(tx, caller, event.grant_id))
    chain = anchor.chain if anchor else event.chain_id or None
    session = event.session_id or sessions.implied(tx, caller, request.agent, chain)
    request = replace(request, session=session, chain=chain or session, step=event.chain_step or 1)
    request = replace(request, enforced=enforced, binding=Binding(event.session_id or ""))
    handoff = _handoff_above(tx, request, anchor)
    if enforced and handoff is None and _claims_handoff(event, anchor):
        raise Forbidden(f"The workspace has no record of a hand-off to {request.agent} above this action")
    return UnsignedStages(tx, caller, request, handoff)


def skipped_handoff(tx: Transaction, caller: Caller, event: Intercept) -> Instruction | None:
    """The client does not ask when an agent that has no name starts one that has, so we do."""
    parent = _own(tx, caller, event.parent_decision_id)
    if parent is None or parent.target is not None or not event.agent_id or _same(parent.agent, event.agent_id):
        return None
    if any(_same(record.target, event.agent_id) for record in records.handoffs(tx, parent.chain or "")):
        return None
    return Instruction(
        parent.agent or UNNAMED,
        event.agent_id,
        parent_decision_id=parent.id,
        chain_step=event.chain_step,
        session_id=event.session_id,
    )


def held_call(tx: Transaction, caller: Caller, held: Escalation) -> UnsignedStages | None:
    """Give the caller's latest call that waits on this escalation, to be decided again and spend the approval."""
    later = LogQuery(agent=held.agent, action=held.action, verdict="escalate", sender=caller.name, newest_first=True)
    joined = records.decisions(tx, replace(later, after=held.decision_id, limit=records.MAX_PAGE))
    last = _own(tx, caller, next((made.id for made in joined if made.escalation_id == held.id), held.decision_id))
    if last is None or held.arguments is None:
        return None
    request = Request(held.agent, held.action, held.arguments, target=held.target, held=held.id)
    request = replace(request, session=last.session or "", chain=last.chain or "", step=last.step or 1)
    return UnsignedStages(tx, caller, request, last.handoff_id)


def require_unsigned(tx: Transaction, caller: Caller, agent: str) -> None:
    caller.require_agent(tx, agent)
    _require_keyless(tx, agent)


def _require_keyless(tx: Transaction, name: str) -> None:
    """Once an agent has had a key, nobody can speak for it without signing."""
    if tx.sql.row("SELECT 1 FROM credentials WHERE workspace = ? AND agent = ? LIMIT 1", tx.workspace, agent_key(name)):
        raise Forbidden(f"{name} has a key of its own, so its requests must be signed. Use another name here.")


def _own(tx: Transaction, caller: Caller, id: str | None) -> Record | None:
    """Give a decision that this caller asked for through these routes."""
    entry = records.find_among(tx, [id]).get(id) if id else None
    return entry.record if entry and (entry.record.sender, entry.record.basis) == (caller.name, "unsigned") else None


def _handoff_above(tx: Transaction, request: Request, parent: Record | None) -> str | None:
    if parent is not None and parent.target is None and _same(parent.agent, request.agent):
        return parent.handoff_id
    taken = [record for record in records.handoffs(tx, request.chain) if _same(record.target, request.agent)]
    if parent is not None and parent.target is not None:
        # Of a hand-off that was held, the client knows only the record that held it.
        taken = [r for r in taken if (r.escalation_id or r.id) == (parent.escalation_id or parent.id)]
    return taken[-1].id if taken else None


def _claims_handoff(event: Event, parent: Record | None) -> bool:
    return bool(event.grant_id or type((event.metadata or {}).get("handoff")) is dict or (parent and parent.target))


def _same(name: str | None, other: str) -> bool:
    return name is not None and agent_key(name) == agent_key(other)
