"""This module takes in what processes have decided for themselves."""

from collections.abc import Sequence
from contextlib import suppress

from xybern.charter import Charter
from xybern.exceptions import CharterError
from xybern.model.access import ApiKey
from xybern.model.decision_point import WorkspaceState
from xybern.model.evaluation import BuiltIn, Charge
from xybern.model.names import MODEL_CALL
from xybern.model.record import Entry, Line, Record, TokenUse
from xybern.model.request import Request, Sender
from xybern.server.callers import Caller
from xybern.workspace import ingest
from xybern.workspace.commit import end_session
from xybern.workspace.ledger import records
from xybern.workspace.state import history
from xybern.workspace.storage.transaction import Transaction


def take(caller: Caller, agent: str, lines: Sequence[Line], batch_record: Entry) -> None:
    """Commit one agent's checked lines. The batch is recorded only with new lines, so a repeat changes nothing."""
    assert caller.key is not None and batch_record.record.signature is not None
    tenant = caller.tenant
    with tenant.workspace.writing() as tx:
        caller.require_agent(tx, agent)
        tenant.keyring(tx).require_unretired(batch_record.record.signature.key)
        state, charter = tenant.workspace.state(tx), None
        with suppress(CharterError):  # A bad Charter refuses enforced calls, but not records.
            charter = tenant.charter(state)
        for use in (line for line in lines if type(line) is TokenUse):
            use.charges = _charges_for(use, charter, caller.key) if charter and use.charges else ()
        ingest.ingest(tx, lines, agent)
        fresh = [entry.record for entry in tx.entries if entry.record.verdict is not None]
        if fresh and not records.find_among(tx, [batch_record.record.id]):
            tx.entries.append(batch_record)
        for entry in tx.entries:
            entry.record.sender = caller.name
        if charter is not None and charter.contents.marks:
            _leave_marks(tx, charter, caller.key, fresh)
        _end_sessions(tx, state, caller.key, fresh)


def _charges_for(use: TokenUse, charter: Charter, key: ApiKey) -> tuple[Charge, ...]:
    """The process's word is taken for how many tokens it used, but not for which budgets they come out of."""
    request = Request(
        use.agent, MODEL_CALL, {}, session=use.session, chain=use.chain, user=use.user, sender=Sender(key)
    )
    return charter.charges_and_marks(request, [charge.counter for charge in use.charges])[0]


def _leave_marks(tx: Transaction, charter: Charter, key: ApiKey, fresh: Sequence[Record]) -> None:
    """What a session read while it was observed, or during an outage, it has still read."""
    deeds = {(r.agent, r.action, r.session, r.chain) for r in fresh if r.verdict == "allow" and r.target is None}
    for agent, name, session, chain in deeds:
        request = Request(agent or "", name or "", {}, session=session or "", chain=chain or "", sender=Sender(key))
        history.leave(tx, request, charter.charges_and_marks(request)[1])


def _end_sessions(tx: Transaction, state: WorkspaceState, key: ApiKey, fresh: Sequence[Record]) -> None:
    """End the sessions that a rule ended during an outage, which so far only that process knows."""
    ends = (r for r in fresh if r.verdict == "terminate" and r.enforced and r.rule not in BuiltIn.STOPS)
    for session, record in {r.session or "": r for r in ends}.items():
        if state.why_killed(session, key.termination_scope) is None:
            end_session(tx, session, record.rule or "", record.reason or "", key.termination_scope)
