"""`charter learn` and `charter replay` on a large ledger: python -m benchmarks.learning [RECORDS] [--home FOLDER]"""

from pathlib import Path

from benchmarks import ledgers
from benchmarks.harness import run, table


def main() -> None:
    options = ledgers.options(__doc__)
    with ledgers.filled(options) as environment:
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
