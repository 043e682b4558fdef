"""An escalation is opened by a call, answered by people, and spent when the same call is made again."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from xybern.model.admin import Answer, Conflict, Escalation, NotFound
from xybern.model.captions import without_caption
from xybern.model.decision_point import EscalationStatus
from xybern.model.evaluation import Evaluation
from xybern.model.names import action_key, agent_key, random_id
from xybern.model.record import admin_entry
from xybern.model.request import Request
from xybern.values.form import encode
from xybern.workspace.ledger import records
from xybern.workspace.state import webhook_queue
from xybern.workspace.storage.secrets import Secrets
from xybern.workspace.storage.store import to_datetime
from xybern.workspace.storage.transaction import Transaction

# Expiry is never written down, so nothing has to be running when it comes.
_STATUS = "CASE WHEN status IN ('pending', 'approved') AND expires <= ? THEN 'expired' ELSE status END"


Fingerprints = tuple[bytes, bytes]


class Lookup(NamedTuple):
    id: str
    status: EscalationStatus  # It is pending, rejected, or spent by this very call.


def ask(tx: Transaction, request: Request, evaluation: Evaluation, prints: Fingerprints) -> Lookup:
    """Spend the answer to this exact call, or else join its pending escalation, or else open one."""
    same_call = "SELECT id FROM escalations e WHERE workspace = ? AND fingerprint IN (?, ?) AND status = ?"
    this_session = (
        " AND EXISTS (SELECT 1 FROM askers WHERE workspace = e.workspace AND escalation = e.id AND session = ?)"
    )
    if id := tx.sql.value(same_call + this_session, tx.workspace, *prints, "rejected", request.session):
        return Lookup(id, "rejected")

    still_good = same_call + " AND expires > ? AND approvers >= ? ORDER BY expires"
    if id := tx.sql.value(still_good, tx.workspace, *prints, "approved", tx.now, evaluation.approvers):
        _set_status(tx, id, "spent")
        return Lookup(id, "spent")

    id = tx.sql.value(still_good, tx.workspace, *prints, "pending", tx.now, evaluation.approvers)
    if id is None:
        id, expires = random_id("esc", 10), tx.now + int(min(evaluation.expires, 1e9) * 1e6)
        row = (tx.workspace, id, prints[0], "pending", request.id, evaluation.approvers, expires)
        tx.sql.insert("escalations", [(*row, encode(request.binding.context))])
        webhook_queue.enqueue(tx, id)
    tx.sql.insert("askers", [(tx.workspace, id, request.session, request.termination_scope)], "ON CONFLICT DO NOTHING")
    return Lookup(id, "pending")


def answer(tx: Transaction, id: str, approved: bool, reason: str | None, by: str) -> Escalation:
    """One rejection is final. Approval takes as many different people as the rule asks for."""
    escalation = find(tx, id)
    if escalation.status != "pending":
        raise Conflict(f"{id} is no longer pending: {summary(escalation)}")
    if approved and any(earlier.by == by for earlier in escalation.answers):
        raise Conflict(f"{by} has already approved {id}; it needs {escalation.approvers} different people")
    tx.sql.run("DELETE FROM answers WHERE workspace = ? AND escalation = ? AND person = ?", tx.workspace, id, by)
    tx.sql.insert("answers", [(tx.workspace, id, by, int(approved), reason, tx.now)])
    if not approved:
        _set_status(tx, id, "rejected")
    elif len(escalation.answers) + 1 >= escalation.approvers:
        _set_status(tx, id, "approved")
    tx.entries.append(
        admin_entry("escalation.approve" if approved else "escalation.reject", id, by, {"reason": reason})
    )
    return find(tx, id)


def cancel(
    tx: Transaction, *, session: str | None = None, agent: str | None = None, termination_scope: str = ""
) -> None:
    """End the escalations and unspent approvals of a killed session or a revoked agent, which wakes it."""
    asked = f"SELECT escalation FROM askers {tx.sql.through('askers_by_session')} WHERE workspace = ? AND session = ?"
    ids = [id for (id,) in tx.sql.rows(asked + " AND ? IN ('', reach)", tx.workspace, session, termination_scope)]
    is_open = "SELECT id FROM escalations WHERE workspace = ? AND status IN ('pending', 'approved') AND expires > ?"
    for (id,) in tx.sql.rows(is_open, tx.workspace, tx.now) if agent else ():
        held = find(tx, id)
        if agent_key(agent or "") in {agent_key(name) for name in (held.agent, held.on_behalf_of, held.target) if name}:
            ids.append(held.id)
    over = {id for id, status in resolved(tx, ids).items() if status != "approved"}
    for id in set(ids) - over:
        _set_status(tx, id, "cancelled")


def find(tx: Transaction, id: str) -> Escalation:
    columns = f"{_STATUS}, decision, approvers, expires, context"
    row = tx.sql.row(f"SELECT {columns} FROM escalations WHERE workspace = ? AND id = ?", tx.now, tx.workspace, id)
    if row is None:
        raise NotFound(f"There is no escalation {id}. `xybern approvals list` shows those that are pending.")
    status, decision_id, approvers, expires, context = row
    entry = records.find(tx, decision_id)
    decision = entry.decision()
    return Escalation(
        id=id,
        status=status,
        agent=decision.agent or "",
        action=decision.action or "",
        target=decision.target,
        arguments=decision.arguments,
        rule=decision.rule,
        reason=decision.reason,
        on_behalf_of=decision.on_behalf_of,
        user=decision.user,
        prompt=records.prompt_of(tx, decision.chain),
        session=decision.session,
        chain=decision.chain,
        decision_id=decision_id,
        created=entry.record.time,
        expires=to_datetime(expires),
        approvers=approvers,
        answers=answers(tx, id),
        context=msgspec.json.decode(context or b"{}"),
    )


def answers(tx: Transaction, id: str) -> list[Answer]:
    statement = "SELECT person, approved, reason, at FROM answers WHERE workspace = ? AND escalation = ? ORDER BY at"
    rows = tx.sql.rows(statement, tx.workspace, id)
    return [Answer(person, bool(approved), reason, to_datetime(at)) for person, approved, reason, at in rows]


def pending_ids(tx: Transaction) -> list[str]:
    statement = (
        "SELECT id FROM escalations WHERE workspace = ? AND status = 'pending' AND expires > ? ORDER BY decision"
    )
    return [id for (id,) in tx.sql.rows(statement, tx.workspace, tx.now)]


def pending(tx: Transaction) -> list[Escalation]:
    return [find(tx, id) for id in pending_ids(tx)]


def exists(tx: Transaction, id: str) -> bool:
    return tx.sql.row("SELECT 1 FROM escalations WHERE workspace = ? AND id = ?", tx.workspace, id) is not None


def lately_answered(tx: Transaction, most: int) -> list[Escalation]:
    """Give those of the latest answers that settled something, newest first."""
    unpruned = "EXISTS (SELECT 1 FROM escalations WHERE workspace = a.workspace AND id = a.escalation)"
    statement = f"SELECT escalation FROM answers a WHERE workspace = ? AND {unpruned} ORDER BY at DESC LIMIT ?"
    answered = [find(tx, id) for (id,) in dict.fromkeys(tx.sql.rows(statement, tx.workspace, most))]
    return [escalation for escalation in answered if escalation.status != "pending"]


def resolved(tx: Transaction, ids: Sequence[str]) -> dict[str, EscalationStatus]:
    """Give those of `ids` that are no longer pending."""
    statement = f"SELECT id, {_STATUS} FROM escalations WHERE workspace = ? AND id IN "
    rows = tx.sql.rows_among(statement, tx.now, tx.workspace, among=ids)
    return {id: status for id, status in rows if status != "pending"}


def summary(escalation: Escalation) -> str:
    if escalation.status in ("expired", "cancelled"):
        return "it has expired" if escalation.status == "expired" else "its session or agent was stopped"
    return describe_answers(escalation.answers)


def describe_answers(given: Sequence[Answer]) -> str:
    """Say "Approved by ana and bo", or "Rejected by ana: not during the freeze"."""
    last = given[-1]
    people = " and ".join(answer.by for answer in given if answer.approved == last.approved)
    return f"{'Approved' if last.approved else 'Rejected'} by {people}" + (f": {last.reason}" if last.reason else "")


def _set_status(tx: Transaction, id: str, status: EscalationStatus) -> None:
    tx.sql.run("UPDATE escalations SET status = ? WHERE workspace = ? AND id = ?", status, tx.workspace, id)


def fingerprints(secrets: Secrets, request: Request) -> Fingerprints:
    """Give the call's fingerprint, and the one without a binding that version 1 stored."""
    names = [name and agent_key(name) for name in (request.agent, request.on_behalf_of, request.target)]
    call = [names, request.user, action_key(request.action)]
    unbound = secrets.fingerprint(encode([*call, request.arguments]))
    approved = without_caption(request.action, request.arguments)
    own = unbound if approved is request.arguments else secrets.fingerprint(encode([*call, approved]))
    return secrets.fingerprint(own + request.binding.digest.encode()), unbound
