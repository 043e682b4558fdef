"""python -m soak: exits with 1 if a promise was broken, and then keeps its folder."""

import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from benchmarks.harness import table
from soak import campaign
from soak.bugs import BUGS
from soak.sheet import Ending, Tool

_SHOWN = 5  # violations of each kind


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Chooses the calls and the faults.")
@click.option("--actions", default=1_000_000, type=click.IntRange(1000))
@click.option("--faults", default=200, type=click.IntRange(0))
@click.option("--seconds", default=3600, type=click.IntRange(1), help="Fail if it takes longer.")
@click.option("--embedded", is_flag=True, help="Leave out the servers and PostgreSQL.")
@click.option(
    "--plant", type=click.Choice(list(BUGS)), multiple=True, help="Plant a bug, which the checker should find."
)
def main(seed: int, actions: int, faults: int, seconds: int, embedded: bool, plant: tuple[str, ...]) -> None:
    """Make calls from many processes while things break, then compare what ran with the ledger."""
    for number, why in (signal.SIGALRM, f"It took over {seconds} s"), (signal.SIGTERM, "It was stopped"):
        signal.signal(number, lambda *_, why=why: sys.exit(why))
    signal.alarm(seconds)
    folder, began = Path(tempfile.mkdtemp(prefix="xybern-soak-")), time.monotonic()
    print(f"Seed {seed}, in {folder}", flush=True)
    result = campaign.run(campaign.Plan(seed, actions, faults, not embedded, " ".join(plant)), folder)
    _report(result, time.monotonic() - began)
    if result.violations:
        sys.exit(1)
    shutil.rmtree(folder)


def _report(result: campaign.Result, seconds: float) -> None:
    table("Faults", ["", "times"], [(name.replace("_", " "), times) for name, times in sorted(result.faults.items())])
    rows = [
        [f"{place} {tool.name}", *(f"{result.calls[place, tool, ending]:,}" for ending in Ending)]
        for place in dict.fromkeys(place for place, _, _ in result.calls)
        for tool in Tool
    ]
    table("Calls", ["", *(ending.name for ending in Ending)], rows)
    print()
    kinds = Counter(violation.kind for violation in result.violations)
    for kind, times in kinds.items():
        print(f"VIOLATED {kind}, {times:,} times")
        for violation in [violation for violation in result.violations if violation.kind == kind][:_SHOWN]:
            print(f"  {violation.detail.strip()}")
    totals = f"{result.calls.total():,} actions, {result.faults.total()} faults, {result.records:,} records"
    print(f"{totals}, {kinds.total():,} violations, in {seconds:.0f} s")


if __name__ == "__main__":
    main()
