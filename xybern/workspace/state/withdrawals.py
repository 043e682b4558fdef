"""Standing approvals, and approvals that have not been spent, can be taken back. The call is then held again."""

from collections.abc import Callable, Collection

from xybern.model.admin import Conflict, Escalation
from xybern.model.names import is_standing
from xybern.model.record import admin_entry
from xybern.workspace.ledger import tree
from xybern.workspace.state import escalations, standing
from xybern.workspace.storage.transaction import Transaction


def withdraw(tx: Transaction, id: str, reason: str | None, by: str) -> Escalation:
    """Take back a standing approval, or every approval of one call. Any approver may, since it lets nothing run."""
    if is_standing(id):
        approval = standing.find(tx, id)
        if not approval.in_force:
            raise Conflict(f"{id} has already ended")
        _end(tx, id, reason, by)
        return escalations.find(tx, approval.escalation.id)
    escalation = escalations.find(tx, id)
    if escalation.standing_id and standing.find(tx, escalation.standing_id).in_force:
        _end(tx, escalation.standing_id, reason, by)
    elif escalation.status == "spent":
        raise Conflict(f"It is too late: the approval of {id} has been spent, and the call was released")
    elif escalation.status not in ("pending", "approved") or not escalation.answers:
        raise Conflict(f"{id} has no approval to withdraw: it is {escalation.status}")
    else:
        for answer in escalation.answers:
            _take_back(tx, id, answer.by, reason, by)
    return escalations.find(tx, id)


def withdraw_all_of(
    tx: Transaction, approvers: Collection[str], by: str, only: Callable[[Escalation], bool] = lambda held: True
) -> None:
    reason = "They may no longer approve"
    for approval in standing.listing(tx):
        if approval.by in approvers and only(approval.escalation):
            _end(tx, approval.id, reason, by)
    for id, approver in _unspent(tx):
        if approver in approvers and only(escalations.find(tx, id)):
            _take_back(tx, id, approver, reason, by)


def withdraw_standing_sent_by(tx: Transaction, sender: str, by: str) -> None:
    """A key approves as its maker, so only the ledger says which standing approvals came through it."""
    sent = {record.target for _, record, _ in tree.changes(tx, ["standing.grant"]) if record.sender == sender}
    for approval in standing.listing(tx):
        if approval.id in sent:
            _end(tx, approval.id, "The key that gave it was revoked", by)


def _unspent(tx: Transaction, standing_id: str | None = None) -> list[tuple[str, str]]:
    """Give each approval's escalation and approver."""
    index = tx.sql.through("escalations_by_scope" if standing_id else "escalations_by_status")
    find = (
        f"SELECT e.id, a.person FROM escalations e {index}"
        " CROSS JOIN answers a WHERE a.workspace = e.workspace AND a.escalation = e.id"  # SQLite keeps this order.
        " AND e.workspace = ? AND e.status IN ('pending', 'approved') AND e.expires > ?"
    )
    if standing_id is None:
        return tx.sql.rows(find, tx.workspace, tx.now)
    scope = tx.sql.value(
        "SELECT scope FROM standing_approvals WHERE workspace = ? AND id = ?", tx.workspace, standing_id
    )
    return tx.sql.rows(f"{find} AND e.scope = ? AND e.standing = ?", tx.workspace, tx.now, scope, standing_id)


def _end(tx: Transaction, standing_id: str, reason: str | None, by: str) -> None:
    tx.sql.run("UPDATE standing_approvals SET expires = 0 WHERE workspace = ? AND id = ?", tx.workspace, standing_id)
    tx.entries.append(admin_entry("standing.withdraw", standing_id, by, {"reason": reason}))
    for id, approver in _unspent(tx, standing_id):
        _take_back(tx, id, approver, reason, by)


def _take_back(tx: Transaction, id: str, approver: str, reason: str | None, by: str) -> None:
    tx.sql.run("DELETE FROM answers WHERE workspace = ? AND escalation = ? AND person = ?", tx.workspace, id, approver)
    reopen = "UPDATE escalations SET status = 'pending', standing = NULL WHERE workspace = ? AND id = ?"
    tx.sql.run(reopen, tx.workspace, id)
    tx.entries.append(admin_entry("escalation.withdraw", id, by, {"approver": approver, "reason": reason}))
