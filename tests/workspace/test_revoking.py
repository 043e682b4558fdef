"""Revoking an agent ends the holds and standing approvals of each call that it has a part in, and no others."""

import time

import pytest

from tests.server.fixtures import POSTGRES
from xybern.model.decision_point import WorkspaceState
from xybern.model.evaluation import Evaluation, Hold
from xybern.model.names import record_id
from xybern.model.request import NO_CONTEXT, Hop, Request
from xybern.workspace.admin.general import WorkspaceAdmin
from xybern.workspace.commit import commit, fingerprints

HELD = Evaluation("escalate", "rule", "Held", holds=(Hold("rule", "identity"),))


@pytest.fixture(params=["sqlite", POSTGRES])
def operator(request, servers):
    with servers.Team(request.getfixturevalue(f"{request.param}_servers")).operator() as operator:
        yield operator


def hold(operator: WorkspaceAdmin, agent, on_behalf_of=None, target=None):
    id, now = record_id(), time.time()
    hops = (Hop(record_id(), on_behalf_of, agent, now),) if on_behalf_of else ()
    request = Request(agent, "pay", {"id": id}, id, now, "session", "chain", hops=hops, target=target, enforced=True)
    with operator.workspace.writing() as tx:
        prints = fingerprints(tx.secrets, request, HELD)
        return commit(tx, WorkspaceState(), request, NO_CONTEXT, HELD, prints).entry.record.escalation_id


@pytest.mark.parametrize("by_an_older_version", [False, True])
def test_it_reaches_calls_by_it_for_it_and_handed_to_it(operator, by_an_older_version):
    calls = [("Billing Bot",), ("clerk", "billing_bot"), ("clerk", None, "BILLING-BOT"), ("clerk", "boss", "other")]
    pending, standing = ([hold(operator, *call) for call in calls] for _ in range(2))
    for id in standing:
        operator.answer(id, True, None, 3600.0)
    if by_an_older_version:
        with operator.workspace.writing() as tx:
            for table in "escalations", "standing_approvals":
                forget = f"UPDATE {table} SET agent = NULL, on_behalf_of = NULL, target = NULL WHERE workspace = ?"
                tx.sql.run(forget, tx.workspace)

    operator.revoke("billing-bot", None)
    assert [operator.escalation(id).status for id in pending] == ["cancelled"] * 3 + ["pending"]
    assert [operator.escalation(id).status for id in standing] == ["cancelled"] * 3 + ["approved"]
    assert [approval.escalation.id for approval in operator.standing_approvals()] == standing[3:]
