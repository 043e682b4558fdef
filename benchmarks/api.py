"""The routes that people's commands use, through the client, on a large ledger: python -m benchmarks.api [RECORDS]

Deciding, learning, replaying and verifying have benchmarks of their own.
"""

import time
from collections.abc import Callable

from benchmarks import ledgers
from benchmarks.harness import ROOT, table
from tests.server import servers
from xybern.model.admin import AdminApi, LogQuery

ROUNDS = 5


def requests(admin_api: AdminApi) -> dict[str, Callable[[], object]]:
    [first], size = admin_api.log(LogQuery(limit=1)), admin_api.status().records
    charter = (ROOT / "examples/incident/charter.yaml").read_text()
    latest = {"newest_first": True, "limit": 50}
    return {
        "status": admin_api.status,
        "agents": admin_api.agents,
        "1,000 decisions": lambda: admin_api.log(LogQuery()),
        "50 decisions of an agent": lambda: admin_api.log(LogQuery(agent=first.agent, **latest)),
        "those of an unknown agent": lambda: admin_api.log(LogQuery(agent="nobody", **latest)),
        "those of a rare verdict": lambda: admin_api.log(LogQuery(verdict="terminate", **latest)),
        "those of a chain": lambda: admin_api.log(LogQuery(chain=first.chain)),
        "tail": lambda: admin_api.tail(LogQuery(), size - 100),
        "escalations": admin_api.pending,
        "set the mode": lambda: admin_api.set_mode("enforce"),
        "kill": lambda: admin_api.kill("a session", None),
        "revoke and restore": lambda: (admin_api.revoke("somebody", None), admin_api.restore("somebody")),
        "apply a Charter": lambda: admin_api.apply_charter(charter, None),
        "Charter history": admin_api.charter_history,
        "checkpoint": admin_api.ledger_head,
        "receipt": lambda: admin_api.receipt(first.id, None),
        "consistency proof": lambda: admin_api.consistency(size // 3, size),
        "a page of an export": lambda: admin_api.export_page(0, size),
        "keys": admin_api.keys,
        "people": admin_api.people,
    }


def milliseconds(request: Callable[[], object]) -> float:
    started = time.perf_counter()
    request()
    return (time.perf_counter() - started) * 1e3


def main() -> None:
    options = ledgers.options(__doc__)
    with ledgers.filled(options) as environment, servers.running(servers.Server(environment["XYBERN_HOME"])) as started:
        team = servers.Team(started, "default")
        rows = [
            [name, f"{min(milliseconds(r) for _ in range(ROUNDS)):.1f}"] for name, r in requests(team.admin_api).items()
        ]
    table(f"Routes, with {options.records:,} records", ["request", "best ms"], rows)


if __name__ == "__main__":
    main()
