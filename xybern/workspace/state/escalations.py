"""An escalation is opened by a call, answered by people, and spent when the same call is made again."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from xybern.model.access import Forbidden
from xybern.model.admin import Answer, CallKind, Conflict, Escalation, NotFound
from xybern.model.approvers import Approver, Quorum, Requirement, folded
from xybern.model.captions import without_caption
from xybern.model.coverage import Coverage
from xybern.model.decision_point import EscalationStatus
from xybern.model.evaluation import Evaluation
from xybern.model.names import action_key, agent_key, random_id
from xybern.model.origins import described
from xybern.model.record import Record, admin_entry, to_json
from xybern.model.request import Request
from xybern.values.form import encode
from xybern.workspace.ledger import records
from xybern.workspace.state import groups, webhook_queue
from xybern.workspace.state.groups import Answerer
from xybern.workspace.storage.secrets import Secrets
from xybern.workspace.storage.store import Row, to_datetime
from xybern.workspace.storage.transaction import Transaction

# Expiry is never written down, so nothing has to be running when it comes.
_STATUS = "CASE WHEN status IN ('pending', 'approved') AND expires <= ? THEN 'expired' ELSE status END"
_OPENED_WITH = (
    "workspace, id, fingerprint, status, decision, approvers, expires, context,"
    " requirement, kind, requester, opener, scope, paths, agent, on_behalf_of, target"
)


class Fingerprints(NamedTuple):
    own: bytes
    unbound: bytes  # An escalation has this one if version 1 stored it.
    scope: bytes | None = None  # The calls that one standing approval covers share this.
    paths: tuple[str, ...] = ()  # These arguments are in the scope.


class Lookup(NamedTuple):
    id: str
    status: EscalationStatus  # It is pending, rejected, or spent by this very call.
    reason: str | None = None  # A standing approval gives one.


def ask(tx: Transaction, request: Request, evaluation: Evaluation, prints: Fingerprints) -> Lookup:
    """Find the answer to this exact call and spend it, or use a standing approval, or join or open an escalation."""
    same_call, call = _same_call(tx), (tx.workspace, prints.own, prints.unbound)
    this_session = (
        " AND EXISTS (SELECT 1 FROM askers WHERE workspace = e.workspace AND escalation = e.id AND session = ?)"
    )
    if id := tx.sql.value(same_call + this_session, *call, "rejected", request.session):
        return Lookup(id, "rejected")
    latest = tx.sql.value(same_call + " ORDER BY decision DESC LIMIT 1", *call, "rejected")
    if latest and request.chain and find(tx, latest).chain == request.chain:  # A resumed run may be in a new session.
        return Lookup(latest, "rejected")

    still_good = (
        same_call + " AND expires > ? AND approvers >= ? AND requirement = ? AND standing IS NULL ORDER BY expires"
    )
    requirement = evaluation.requirement
    needs = requirement.missing(), to_json(requirement).decode() if requirement.groups else ""
    if id := tx.sql.value(still_good, *call, "approved", tx.now, *needs):
        _set_status(tx, id, "spent")
        return Lookup(id, "spent")

    scope = prints.scope if all(hold.identity for hold in evaluation.held_by) else None
    if scope and (covered := _use_standing(tx, request, prints)):
        return covered

    id = tx.sql.value(still_good, *call, "pending", tx.now, *needs)
    if id is None:
        id, expires = random_id("esc", 10), tx.now + int(min(evaluation.expires, 1e9) * 1e6)
        kind = CallKind(request.agent, request.action, request.target, evaluation.rule)
        row = (
            *(tx.workspace, id, prints.own, "pending", request.id, needs[0], expires, encode(request.binding.context)),
            *(needs[1], to_json(kind).decode(), request.user and folded(request.user), request.own_session),
            *(scope, to_json(prints.paths).decode() if scope else None, *_parties(request)),
        )
        tx.sql.insert(f"escalations ({_OPENED_WITH})", [row])
        webhook_queue.enqueue(tx, id)
    tx.sql.insert("askers", [(tx.workspace, id, request.session, request.termination_scope)], "ON CONFLICT DO NOTHING")
    return Lookup(id, "pending")


def _same_call(tx: Transaction) -> str:
    """To save sorting a few rows, SQLite would rather read every escalation by another index."""
    rows = f"escalations e {tx.sql.through('escalations_by_call')}"
    return f"SELECT id FROM {rows} WHERE workspace = ? AND fingerprint IN (?, ?) AND status = ?"


def _use_standing(tx: Transaction, request: Request, prints: Fingerprints) -> Lookup | None:
    """Calls that were waiting when it was given run under it too, so nothing is left to spend once it ends."""
    find = "SELECT id, person FROM standing_approvals WHERE workspace = ? AND scope = ? AND expires > ?"
    row = tx.sql.row(find + " AND opener IN ('', ?)", tx.workspace, prints.scope, tx.now, request.own_session)
    if row is None:
        return None
    id, person = row
    tx.sql.run("UPDATE standing_approvals SET uses = uses + 1 WHERE workspace = ? AND id = ?", tx.workspace, id)
    waited = tx.sql.value(
        _same_call(tx) + " AND standing = ?", tx.workspace, prints.own, prints.unbound, "approved", id
    )
    if waited:
        _set_status(tx, waited, "spent")
    return Lookup(waited or id, "spent", f"Approved by {person}, under the standing approval {id}")


def answer(tx: Transaction, id: str, approved: bool, reason: str | None, who: Answerer) -> Escalation:
    """One rejection is final. Approval takes as many different people as the rules ask for, from their groups."""
    held = find(tx, id)
    person = require_answerable(tx, held, approved, who)
    record_answer(tx, id, approved, reason, who.name)
    if not approved:
        _set_status(tx, id, "rejected")
        webhook_queue.enqueue_answer(tx, id)
    elif not held.requirement.missing([*_approvers_so_far(tx, held, who), person]):
        _set_status(tx, id, "approved")
        webhook_queue.enqueue_answer(tx, id)
    return find(tx, id)


def require_answerable(tx: Transaction, held: Escalation, approved: bool, who: Answerer) -> Approver:
    """Whoever a call is made for may always reject it."""
    if held.status != "pending":
        raise Conflict(f"{held.id} is no longer pending: {summary(held)}")
    person = groups.approver(tx, who, held.user)
    if not held.requirement.admits(person):
        if not person.is_requester:
            raise Forbidden(
                f"{held.id} needs {held.requirement}, and {who.name} is not among them."
                " An admin sets groups with `xybern people group`"
            )
        if approved:
            raise Forbidden(f"{held.id} is made for {who.name}, so someone else must approve it")
    if approved and any(earlier.by == who.name for earlier in held.answers):
        raise Conflict(f"{who.name} has already approved {held.id}; it needs {held.approvers} different people")
    if approved and not held.requirement.is_helped_by(person, _approvers_so_far(tx, held, who)):
        raise Conflict(f"{held.id} needs {held.requirement}, and has all the approvals that {who.name} could give")
    return person


def _approvers_so_far(tx: Transaction, held: Escalation, who: Answerer) -> list[Approver]:
    return [groups.approver(tx, who._replace(name=earlier.by), held.user) for earlier in held.answers]


def record_answer(tx: Transaction, id: str, approved: bool, reason: str | None, by: str) -> None:
    tx.sql.run("DELETE FROM answers WHERE workspace = ? AND escalation = ? AND person = ?", tx.workspace, id, by)
    tx.sql.insert("answers", [(tx.workspace, id, by, int(approved), reason, tx.now)])
    change = "escalation.approve" if approved else "escalation.reject"
    tx.entries.append(admin_entry(change, id, by, {"reason": reason}))


def cancel(
    tx: Transaction, *, session: str | None = None, agent: str | None = None, termination_scope: str = ""
) -> None:
    """End the escalations and unspent approvals of a killed session or a revoked agent, which wakes it."""
    asked = f"SELECT escalation FROM askers {tx.sql.through('askers_by_session')} WHERE workspace = ? AND session = ?"
    ids = [id for (id,) in tx.sql.rows(asked + " AND ? IN ('', reach)", tx.workspace, session, termination_scope)]
    end_standing = "UPDATE standing_approvals SET expires = 0 WHERE workspace = ? AND {} = ?"
    tx.sql.run(end_standing.format("session"), tx.workspace, session)
    if agent:
        ids += _involving(tx, agent, "escalations", "status IN ('pending', 'approved') AND expires > ?", "decision")
        decision = "(SELECT decision FROM escalations WHERE workspace = t.workspace AND id = t.escalation)"
        for id in _involving(tx, agent, "standing_approvals", "expires > ?", decision):
            tx.sql.run(end_standing.format("id"), tx.workspace, id)
    over = {id for id, status in resolved(tx, ids).items() if status != "approved"}
    for id in set(ids) - over:
        _set_status(tx, id, "cancelled")


def _involving(tx: Transaction, agent: str, table: str, in_force: str, decision: str) -> list[str]:
    """Give the ids of the rows whose call was by this agent, for it, or a hand-off to it."""

    def rows(party: str, test: str, *values: str) -> list[Row]:
        find = f"SELECT id, {decision} FROM {table} t {tx.sql.through(f'{table}_by_{party}')} WHERE workspace = ?"
        return tx.sql.rows(f"{find} AND {in_force} AND {party} {test}", tx.workspace, tx.now, *values)

    key = agent_key(agent)
    named = [id for party in ("agent", "on_behalf_of", "target") for id, _ in rows(party, "= ?", key)]
    older = rows("agent", "IS NULL")  # Only their records say whose they are.
    theirs = {r.id for r in records.envelopes(tx, [record for _, record in older]) if key in _parties(r)}
    return named + [id for id, record in older if record in theirs]


def read_requirement(stored: str, approvers: int) -> Requirement:
    return msgspec.json.decode(stored, type=Requirement) if stored else Requirement(((Quorum(approvers),),))


def find(tx: Transaction, id: str) -> Escalation:
    sessions = "SELECT count(*) FROM askers WHERE workspace = e.workspace AND escalation = e.id"
    columns = f"{_STATUS}, decision, approvers, expires, context, requirement, paths, standing, ({sessions})"
    row = tx.sql.row(f"SELECT {columns} FROM escalations e WHERE workspace = ? AND id = ?", tx.now, tx.workspace, id)
    if row is None:
        raise NotFound(f"There is no escalation {id}. `xybern approvals list` shows those that are pending.")
    status, decision_id, approvers, expires, context, requirement, paths, standing_id, asked_by = row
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
        origins=list(described(entry.content.origins)) if entry.content else [],
        session=decision.session,
        chain=decision.chain,
        decision_id=decision_id,
        created=entry.record.time,
        expires=to_datetime(expires),
        approvers=approvers,
        answers=answers(tx, id),
        context=msgspec.json.decode(context or b"{}"),
        requirement=read_requirement(requirement, approvers),
        covers=msgspec.json.decode(paths) if paths and approvers == 1 else None,
        standing_id=standing_id,
        sessions=asked_by,
    )


def answers(tx: Transaction, id: str) -> list[Answer]:
    statement = "SELECT person, approved, reason, at FROM answers WHERE workspace = ? AND escalation = ?"
    rows = tx.sql.rows(statement + " ORDER BY at + 0", tx.workspace, id)  # `+ 0` keeps it off the index of times.
    return [Answer(person, bool(approved), reason, to_datetime(at)) for person, approved, reason, at in rows]


def count_pending(tx: Transaction) -> int:
    statement = "SELECT count(*) FROM escalations WHERE workspace = ? AND status = 'pending' AND expires > ?"
    return int(tx.sql.value(statement, tx.workspace, tx.now))


def exists(tx: Transaction, id: str) -> bool:
    return tx.sql.row("SELECT 1 FROM escalations WHERE workspace = ? AND id = ?", tx.workspace, id) is not None


def lately_answered(tx: Transaction, most: int) -> list[Escalation]:
    """Give those of the latest answers that settled something, newest first, and then the latest to expire."""
    unpruned = "EXISTS (SELECT 1 FROM escalations WHERE workspace = a.workspace AND id = a.escalation)"
    statement = f"SELECT escalation FROM answers a WHERE workspace = ? AND {unpruned} ORDER BY at DESC LIMIT ?"
    answered = [find(tx, id) for (id,) in dict.fromkeys(tx.sql.rows(statement, tx.workspace, most))]
    lapsed = "SELECT id FROM escalations WHERE workspace = ? AND status = 'pending' AND expires <= ?"
    expired = [
        find(tx, id) for (id,) in tx.sql.rows(f"{lapsed} ORDER BY expires DESC LIMIT ?", tx.workspace, tx.now, most)
    ]
    return list({each.id: each for each in answered + expired if each.status != "pending"}.values())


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
    call = _who_and_what(request)
    unbound = secrets.fingerprint(encode([*call, request.arguments]))
    approved = without_caption(request.action, request.arguments)
    own = unbound if approved is request.arguments else secrets.fingerprint(encode([*call, approved]))
    return Fingerprints(secrets.fingerprint(own + request.binding.digest.encode()), unbound)


def scope_of(secrets: Secrets, request: Request, evaluation: Evaluation, coverage: Coverage) -> bytes:
    rules, binding = sorted(hold.identity for hold in evaluation.held_by), request.binding
    same = [*_who_and_what(request), rules, binding.resource, coverage.paths, coverage.digest]
    return secrets.fingerprint(encode([same, binding.context]))


def _who_and_what(request: Request) -> list[object]:
    return [_parties(request), request.user, action_key(request.action)]


def _parties(call: Request | Record) -> list[str | None]:
    return [name and agent_key(name) for name in (call.agent, call.on_behalf_of, call.target)]
