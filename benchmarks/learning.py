"""`charter learn` and `charter replay` on a large ledger: python -m benchmarks.learning [RECORDS] [--home FOLDER]"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from benchmarks import ledgers
from benchmarks.harness import ROOT, scratch, table

RECORDS = 1_000_000


def run(environment: dict[str, str], *arguments: str) -> tuple[str, float, float]:
    """What a module printed, and the CPU seconds and peak megabytes of its whole process."""
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(
        command, env=environment, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as child:
        assert child.stdout is not None
        printed = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(arguments)} failed")
    return printed, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=int, nargs="?", default=RECORDS)
    parser.add_argument("--home", help="a workspace that benchmarks.ledgers has filled already")
    options = parser.parse_args()
    with scratch() as environment:
        if options.home:
            environment["XYBERN_HOME"] = os.path.abspath(options.home)
        else:
            run(environment, "benchmarks.ledgers", environment["XYBERN_HOME"], str(options.records))
        file, rows = Path(environment["XYBERN_CHARTER"]), []
        for period, since in ("the last tenth", ["--since", "1.4d"]), ("all", []):
            draft, *cost = run(environment, "xybern", "charter", "learn", *since)
            rows.append(["learn", period, *cost])
            for name, text in ("four rules", ledgers.CHARTER), ("the draft, with budgets", draft):
                file.write_text(text, encoding="utf-8")
                rows.append([f"replay {name}", period, *run(environment, "xybern", "charter", "replay", *since)[1:]])
    table(
        f"A ledger of {options.records:,} records, whole process",
        ["command", "records", "CPU s", "peak MB"],
        ([name, period, f"{seconds:.1f}", f"{megabytes:.0f}"] for name, period, seconds, megabytes in sorted(rows)),
    )


if __name__ == "__main__":
    main()
