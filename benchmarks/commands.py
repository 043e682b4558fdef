"""Each command from a cold start, on two sizes of ledger: python -m benchmarks.commands [RECORDS] [--home FOLDER]"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import ledgers
from benchmarks.harness import table
from xybern.model.admin import LogQuery
from xybern.workspace.admin.general import WorkspaceAdmin
from xybern.workspace.embedded import open_embedded

COMMANDS = """
--version
--help
status
log
log --verdict terminate
log --verdict block --since 1d
log --agent {agent}
log --action {action}
log --agent nobody
log --chain {chain}
log --session {session}
agents
approvals list
enforce off
revoke somebody
charter check
charter test
charter explain tool_1 amount=5
charter apply
charter history
ledger checkpoint
ledger receipt {id}
keys list
run --quiet python -c pass
""".strip().splitlines()


def times(size: argparse.Namespace) -> list[str]:
    with ledgers.filled(size) as environment:
        workspace = open_embedded(environment["XYBERN_HOME"])
        [first] = WorkspaceAdmin(workspace, "").log(LogQuery(limit=1))
        workspace.store.close()
        values = {name: getattr(first, name) for name in ("agent", "action", "chain", "session", "id")}
        return [milliseconds([word.format(**values) for word in line.split()], environment) for line in COMMANDS]


def milliseconds(words: list[str], environment: dict[str, str]) -> str:
    runs = []
    for _ in range(3):
        started = time.perf_counter()
        command = [Path(sys.executable).with_name("xybern"), *words]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        runs.append(time.perf_counter() - started)
    return f"{min(runs) * 1e3:.0f}"


if __name__ == "__main__":
    sizes = [argparse.Namespace(records=10_000, home=None), ledgers.options(__doc__)]
    headings = ["xybern", *(f"{size.records:,} records" for size in sizes)]
    table("Whole process (ms)", headings, zip(COMMANDS, *map(times, sizes), strict=True))
