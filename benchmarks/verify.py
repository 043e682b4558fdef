"""`ledger verify` on a large ledger and its export: python -m benchmarks.verify [RECORDS] [--home FOLDER]"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import ROOT, scratch, table
from benchmarks.learning import RECORDS, run

ROUNDS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=int, nargs="?", default=RECORDS)
    parser.add_argument("--home", help="a workspace that benchmarks.ledgers has filled already")
    options = parser.parse_args()
    with scratch() as environment:
        export = Path(environment["XYBERN_HOME"]).with_name("ledger.jsonl")
        if options.home:
            environment["XYBERN_HOME"] = os.path.abspath(options.home)
        else:
            run(environment, "benchmarks.ledgers", environment["XYBERN_HOME"], str(options.records))
        with export.open("wb") as file:
            command = [sys.executable, "-m", "xybern", "ledger", "export"]
            subprocess.run(command, env=environment, cwd=ROOT, stdout=file, check=True)
        key = run(environment, "xybern", "ledger", "key")[0].strip()
        subjects = {"the workspace": [], "an export": [str(export), "--key", key]}
        rounds = [
            {name: run(environment, "xybern", "ledger", "verify", *arguments) for name, arguments in subjects.items()}
            for _ in range(ROUNDS)
        ]
        best = {name: min((runs[name] for runs in rounds), key=lambda result: result[1]) for name in subjects}
        rows = [[name, f"{seconds:.1f}", f"{peak:.0f}", said.strip()] for name, (said, seconds, peak) in best.items()]
        title = f"xybern ledger verify, whole process; the export is {export.stat().st_size / 1e6:,.0f} MB"
        table(title, ["of", "CPU s", "peak MB", "result"], rows)


if __name__ == "__main__":
    main()
