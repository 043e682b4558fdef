"""What each thing costs in a workspace that has 100 of everything, and in one that has 100,000.

Everything means sessions with their marks and spends, spends from one budget, pending holds, answered ones, standing
approvals, ended sessions, and the records of them all. With --postgres it also starts a cluster.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from functools import partial
from itertools import count, pairwise
from statistics import median
from typing import Any
from unittest.mock import patch

import xybern
from benchmarks.harness import run, table
from benchmarks.server import on_each_store
from tests.server.servers import Server, Team
from tests.support import rules
from xybern.model.decided import entry_of
from xybern.model.evaluation import Evaluation
from xybern.model.names import record_id
from xybern.model.request import Request
from xybern.runtime import connection
from xybern.workspace.admin.dashboard import DashboardAdmin
from xybern.workspace.state import controls
from xybern.workspace.storage.transaction import Transaction

SIZES, ROUNDS = (100, 100_000), 5
CHARTER = rules("""
rules:
  - {action: send, when: {session.did: {has: download}}, then: block}
  - {action: refund, when: {args.n: {gt: 0}}, then: escalate}
  - {action: wipe, then: terminate}
budgets:
  - {action: pay, max: 1000000000, per: workspace, window: 30d}
  - {action: pay, max: 10, per: session}
""")
FIRST_CALL = "import xybern; xybern.auto.connect(mode='enforce', timeout=60); xybern.authorize('read')"
_numbers = count(1)


def pile_up(tx: Transaction, numbers: range) -> None:
    """Rows are copied from those of a few real calls, since making them all would take many minutes."""

    def copy(table: str, where: str, **changes: Callable[[int], object]) -> None:
        columns = ", ".join(dict.fromkeys([*changes, *_COLUMNS[table].split()]))
        [row] = tx.sql.rows(f"SELECT {columns} FROM {table} WHERE workspace = ? AND {where} LIMIT 1", tx.workspace)
        rows = [(*(change(n) for change in changes.values()), *row[len(changes) :]) for n in numbers]
        tx.sql.insert(f"{table} ({columns})", rows)

    controls.revise(tx)
    revision = controls.revision(tx)
    held, digest = Evaluation("escalate", "refund", "Held"), lambda n: n.to_bytes(32)
    for n in numbers:
        request = Request("support", "refund", {}, record_id(), time.time(), f"ses_{n}", f"chn_{n}")
        tx.entries.append(entry_of(request, held))
    decisions = {n: entry.record.id for n, entry in zip(numbers, tx.entries, strict=True)}
    for status in "pending", "spent":
        id = partial("esc_{}{}".format, status)
        changes = {"id": id, "fingerprint": digest, "scope": digest, "decision": decisions.__getitem__}
        copy("escalations", "TRUE", **changes, status=lambda n, status=status: status)
        copy("askers", "TRUE", escalation=id, session="ses_{}".format)
    copy("answers", "TRUE", escalation="esc_spent{}".format)
    copy("standing_approvals", "TRUE", id="std_{}".format, scope=digest, escalation="esc_spent{}".format)
    copy("stops", "kind = 'session'", name="ses_{}".format, reach=lambda n: "", revision=lambda n: revision)
    copy("marks", "TRUE", scope="chain chn_{}".format)
    copy("spends", "expires IS NULL", counter="enforced ses_{}".format)
    copy("spends", "expires IS NOT NULL", at=lambda n: tx.now - 3600_000_000 - n)


_COLUMNS = {
    "escalations": "workspace approvers expires context requirement kind opener paths agent",
    "askers": "workspace reach",
    "answers": "workspace person approved at",
    "standing_approvals": "workspace opener person created expires uses agent",
    "stops": "workspace kind reason revision at",
    "marks": "workspace mark at",
    "spends": "workspace counter at total_before total_after expires",
}


def ask(action: str, n: int = 0) -> Any:
    try:
        return xybern.authorize(action, {"n": n}, "support")
    except xybern.PolicyBlocked as refusal:
        return refusal.decision


def one_session(admin_api: DashboardAdmin) -> Iterator[str]:
    """Do each thing once, and give its name when it is done."""
    for name, action in {"a call": "read", "under budgets": "pay", "under a rule on history": "send"}.items():
        assert ask(action).verdict == "allow"
        yield name
    assert ask("download").verdict == "allow"
    yield "leaving a mark"
    held = ask("refund", n := next(_numbers)).escalation_id
    yield "holding"
    admin_api.answer(held, True, None)
    yield "approving"
    assert ask("refund", n).verdict == "allow"
    yield "spending the approval"
    held = ask("refund", next(_numbers)).escalation_id
    yield "holding"
    admin_api.answer(held, True, None, "session")
    yield "approving for the session"
    admin_api.withdraw(held, None)
    yield "withdrawing that"
    assert ask("wipe").verdict == "terminate"
    yield "terminating"
    admin_api.kill(f"other {n}", None)
    yield "killing"
    admin_api.revoke(f"agent {n}", None)
    yield "revoking an agent"
    admin_api.status()
    yield "the status"
    admin_api.lately_answered(10)
    yield "the latest answers"


def measure(admin_api: DashboardAdmin, environment: dict[str, str]) -> dict[str, float]:
    times: dict[str, list[float]] = {}
    with patch.dict(os.environ, environment):
        xybern.auto.connect(mode="enforce", timeout=60)
        for _ in range(ROUNDS):
            with xybern.session():
                began = time.perf_counter()
                for name in one_session(admin_api):
                    times.setdefault(name, []).append(time.perf_counter() - began)
                    began = time.perf_counter()
        connection.gate().flusher.stop()
        times["a new process, to its first call (CPU)"] = [run(dict(os.environ), "timeit", "-n1", "-r1", FIRST_CALL)[1]]
    return {name: median(each) for name, each in times.items()}


def sizes(store: str, server: Server, pids: list[int]) -> Iterator[tuple[str, dict[str, float]]]:
    team = Team([server], "default")
    places = {store: team.env() | {"XYBERN_HOME": f"{server.home}/client"}}
    if not server.db:
        places = {"embedded": {"XYBERN_HOME": str(server.home)}} | places
    with team.operator() as operator:
        admin_api = DashboardAdmin(operator.workspace, "operator")
        admin_api.apply_charter(CHARTER, None)
        measure(admin_api, places[store])
        for first, size in pairwise((0, *SIZES)):
            with admin_api.workspace.writing() as tx:
                pile_up(tx, range(first, size))
                if server.db:
                    tx.sql.script("ANALYZE")  # So it would have been, had they come over time.
            for place, environment in places.items():
                yield f"{place}, {size:,}", measure(admin_api, environment)


def main() -> None:
    with open(os.devnull, "w") as nowhere, redirect_stderr(nowhere):
        columns = dict(sorted(on_each_store(sizes)))
    rows = [[name, *(f"{each[name] * 1000:.2f}" for each in columns.values())] for name in columns["embedded, 100"]]
    table("With so many of everything (ms by the clock, median)", ["", *columns], rows)


if __name__ == "__main__":
    main()
