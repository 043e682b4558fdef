"""Standing approvals answer one held call and the later calls that are like it."""

import math

from xybern.exceptions import ConfigError
from xybern.model.admin import Conflict, Escalation, Lasts, NotFound, StandingApproval
from xybern.model.names import STANDING_PREFIX, random_id
from xybern.model.record import admin_entry
from xybern.util.text import duration
from xybern.workspace.state import escalations, webhook_queue
from xybern.workspace.state.groups import Answerer
from xybern.workspace.storage.store import to_datetime
from xybern.workspace.storage.transaction import Transaction

_SESSION_LASTS = 7 * 86400  # A session's id may be used again, so even this kind of approval ends.
_LONGEST = 365 * 86400


def grant(tx: Transaction, id: str, lasts: Lasts, reason: str | None, who: Answerer) -> Escalation:
    """Approve this call, those like it that are waiting, and those like it that come in time."""
    seconds = _SESSION_LASTS if lasts == "session" else lasts
    if not (math.isfinite(seconds) and 0 < seconds <= _LONGEST):
        raise ConfigError(f"A standing approval lasts for a time of up to {duration(_LONGEST)}")
    held = escalations.find(tx, id)
    if held.standing_id and (given := find(tx, held.standing_id)).in_force:
        terms = given.by, given.session is not None, round((given.expires - given.created).total_seconds())
        if terms == (who.name, lasts == "session", round(seconds)):
            return held  # Several calls were approved together, and the approval of an earlier one covered this.
        raise Conflict(f"{id} already has a standing approval by {given.by}. To give another, withdraw {given.id}")
    if held.status == "pending" and held.approvers > 1:
        raise Conflict(f"{id} needs {held.approvers} people, so it takes no standing approval. Approve it once")
    if held.status == "pending" and held.covers is None:
        raise Conflict(
            f"{id} takes no standing approval: a budget or a changed tool holds it, or an older client asked."
            " Approve it once"
        )
    person = escalations.require_answerable(tx, held, True, who)
    if held.requirement.missing([person]):
        raise Conflict(f"{id} needs {held.requirement}, so your approval alone cannot stand. Approve it once")

    [(scope, opener, *parties)] = tx.sql.rows(
        "SELECT scope, opener, agent, on_behalf_of, target FROM escalations WHERE workspace = ? AND id = ?",
        tx.workspace,
        id,
    )
    opener, session = (opener, held.session) if lasts == "session" else ("", None)
    standing_id, expires = random_id(STANDING_PREFIX, 10), tx.now + int(seconds * 1e6)
    row = (tx.workspace, standing_id, scope, opener, session, id, who.name, tx.now, expires, 0, *parties)
    tx.sql.insert("standing_approvals", [row])
    detail = {"escalation": id, "session": session, "expires": to_datetime(expires).isoformat(), "same": held.covers}
    tx.entries.append(admin_entry("standing.grant", standing_id, who.name, detail))

    alike = "WHERE workspace = ? AND status = 'pending' AND expires > ? AND scope = ? AND ? IN ('', opener)"
    rows, values = f"escalations {tx.sql.through('escalations_by_scope')}", (tx.workspace, tx.now, scope, opener)
    for (waiting,) in tx.sql.rows(f"SELECT id FROM {rows} {alike}", *values):
        escalations.record_answer(tx, waiting, True, reason, who.name)
        webhook_queue.enqueue_answer(tx, waiting)
    tx.sql.run(f"UPDATE {rows} SET status = 'approved', standing = ? {alike}", standing_id, *values)
    return escalations.find(tx, id)


def listing(tx: Transaction) -> list[StandingApproval]:
    """Give those that are in force, newest first."""
    live = "SELECT id FROM standing_approvals WHERE workspace = ? AND expires > ? ORDER BY created DESC"
    return [find(tx, id) for (id,) in tx.sql.rows(live, tx.workspace, tx.now)]


def find(tx: Transaction, id: str) -> StandingApproval:
    columns = "escalation, person, session, created, expires, uses"
    row = tx.sql.row(f"SELECT {columns} FROM standing_approvals WHERE workspace = ? AND id = ?", tx.workspace, id)
    if row is None:
        raise NotFound(f"There is no standing approval {id}. `xybern approvals standing` lists them.")
    escalation_id, person, session, created, expires, uses = row
    held, times = escalations.find(tx, escalation_id), (to_datetime(created), to_datetime(expires))
    return StandingApproval(id, held, person, session, *times, uses, in_force=expires > tx.now)
