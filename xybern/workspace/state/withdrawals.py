"""An approval can be withdrawn until it is spent. The call is then held again, for whoever answers next."""

from collections.abc import Collection

from xybern.model.admin import Conflict, Escalation
from xybern.model.record import admin_entry
from xybern.workspace.state import escalations
from xybern.workspace.storage.transaction import Transaction


def withdraw(tx: Transaction, id: str, reason: str | None, by: str) -> Escalation:
    """Take back every approval of one call. Any approver may, as any of them could have rejected it."""
    escalation = escalations.find(tx, id)
    if escalation.status == "spent":
        raise Conflict(f"It is too late: the approval of {id} has been spent, and the call was released")
    if escalation.status not in ("pending", "approved") or not escalation.answers:
        raise Conflict(f"{id} has no approval to withdraw: it is {escalation.status}")
    for answer in escalation.answers:
        _take_back(tx, id, answer.by, reason, by)
    return escalations.find(tx, id)


def withdraw_all_of(tx: Transaction, approvers: Collection[str], by: str) -> None:
    find = (
        "SELECT e.id, a.person FROM escalations e JOIN answers a ON a.workspace = e.workspace AND a.escalation = e.id"
        " WHERE e.workspace = ? AND e.status IN ('pending', 'approved') AND e.expires > ?"
    )
    for id, approver in tx.sql.rows(find, tx.workspace, tx.now):
        if approver in approvers:
            _take_back(tx, id, approver, "They may no longer approve", by)


def _take_back(tx: Transaction, id: str, approver: str, reason: str | None, by: str) -> None:
    tx.sql.run("DELETE FROM answers WHERE workspace = ? AND escalation = ? AND person = ?", tx.workspace, id, approver)
    tx.sql.run("UPDATE escalations SET status = 'pending' WHERE workspace = ? AND id = ?", tx.workspace, id)
    tx.entries.append(admin_entry("escalation.withdraw", id, by, {"approver": approver, "reason": reason}))
