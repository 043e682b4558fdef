"""`ledger verify` on a large ledger and its export: python -m benchmarks.verify [RECORDS] [--home FOLDER]"""

import subprocess
import sys
from pathlib import Path

from benchmarks import ledgers
from benchmarks.harness import ROOT, run, table

ROUNDS = 2


def main() -> None:
    options = ledgers.options(__doc__)
    with ledgers.filled(options) as environment:
        export = Path(environment["XYBERN_CHARTER"]).with_name("ledger.jsonl")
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
