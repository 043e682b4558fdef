"""The pending calls as one person sees them. It reads no record, so that thousands of calls are quick to list."""

from collections import defaultdict
from functools import cache

import msgspec

from xybern.model.admin import CallKind, Waiting
from xybern.model.approvers import folded
from xybern.workspace.state import escalations, groups
from xybern.workspace.state.groups import Answerer
from xybern.workspace.storage.transaction import Transaction

_PENDING = "e.workspace = ? AND e.status = 'pending' AND e.expires > ?"


def waiting(tx: Transaction, who: Answerer) -> list[Waiting]:
    """Give every pending call, oldest first."""
    answers = (
        "SELECT e.id, a.person FROM escalations e JOIN answers a ON a.workspace = e.workspace AND a.escalation = e.id"
    )
    answered: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
    for id, person in tx.sql.rows(f"{answers} WHERE {_PENDING}", tx.workspace, tx.now):
        answered[id] += (person,)
    read_kind = cache(msgspec.json.Decoder(CallKind).decode)

    @cache
    def is_theirs(stored: str, approvers: int, user: str | None, earlier: tuple[str, ...]) -> bool:
        others = [groups.approver(tx, who._replace(name=name), user) for name in earlier]
        requirement = escalations.read_requirement(stored, approvers)
        return who.name not in earlier and requirement.is_helped_by(groups.approver(tx, who, user), others)

    found, own_name = [], folded(who.name)
    pending = (
        f"SELECT id, kind, requester, requirement, approvers FROM escalations e WHERE {_PENDING} ORDER BY decision"
    )
    for id, stored_kind, user, requirement, approvers in tx.sql.rows(pending, tx.workspace, tx.now):
        if stored_kind is None:  # Version 1 stored it.
            held = escalations.find(tx, id)
            kind, user = CallKind(held.agent, held.action, held.target, held.rule), held.user and folded(held.user)
        else:
            kind = read_kind(stored_kind)
        earlier = answered.get(id, ())
        matters = earlier or user == own_name  # Otherwise one answer from the cache serves for every user.
        found.append(Waiting(id, kind, user, is_theirs(requirement, approvers, user if matters else None, earlier)))
    return found


def crowds(tx: Transaction) -> dict[str, int]:
    """Count the sessions that wait on each pending call, where there are several."""
    askers = "FROM escalations e JOIN askers a ON a.workspace = e.workspace AND a.escalation = e.id"
    count = f"SELECT e.id, count(*) {askers} WHERE {_PENDING} GROUP BY e.id HAVING count(*) > 1"
    return dict(tx.sql.rows(count, tx.workspace, tx.now))
