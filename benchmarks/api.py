"""The routes that people's commands use, through the client, on a large ledger: python -m benchmarks.api [RECORDS]

Deciding, learning, replaying and verifying have benchmarks of their own.
"""

import sys
import time
from collections.abc import Callable

from benchmarks import ledgers
from benchmarks.harness import ROOT, scratch, table
from tests.server import servers
from xybern.model.admin import Desk, LogQuery

ROUNDS = 5


def requests(desk: Desk) -> dict[str, Callable[[], object]]:
    [first], size = desk.log(LogQuery(limit=1)), desk.status().records
    charter = (ROOT / "examples/incident/charter.yaml").read_text()
    latest = {"newest_first": True, "limit": 50}
    return {
        "status": desk.status,
        "agents": desk.agents,
        "1,000 decisions": lambda: desk.log(LogQuery()),
        "50 decisions of an agent": lambda: desk.log(LogQuery(agent=first.agent, **latest)),
        "those of an unknown agent": lambda: desk.log(LogQuery(agent="nobody", **latest)),
        "those of a rare verdict": lambda: desk.log(LogQuery(verdict="terminate", **latest)),
        "those of a chain": lambda: desk.log(LogQuery(chain=first.chain)),
        "tail": lambda: desk.tail(LogQuery(), size - 100),
        "escalations": desk.pending,
        "set the mode": lambda: desk.set_mode("enforce"),
        "kill": lambda: desk.kill("a session", None),
        "revoke and restore": lambda: (desk.revoke("somebody", None), desk.restore("somebody")),
        "apply a Charter": lambda: desk.apply_charter(charter, None),
        "Charter history": desk.charter_history,
        "checkpoint": desk.ledger_head,
        "receipt": lambda: desk.receipt(first.id, None),
        "consistency proof": lambda: desk.consistency(size // 3, size),
        "a page of an export": lambda: desk.export_page(0, size),
        "keys": desk.keys,
        "people": desk.people,
    }


def milliseconds(request: Callable[[], object]) -> float:
    started = time.perf_counter()
    request()
    return (time.perf_counter() - started) * 1e3


def main(records: int) -> None:
    with scratch() as environment, servers.running(servers.Server(environment["XYBERN_HOME"])) as started:
        team = servers.Team(started, "default")
        with team.operator() as desk:
            ledgers.fill(desk.workspace, records)
        rows = [[name, f"{min(milliseconds(r) for _ in range(ROUNDS)):.1f}"] for name, r in requests(team.desk).items()]
    table(f"Routes, with {records:,} records", ["request", "best ms"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
