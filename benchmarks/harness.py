"""What the benchmarks share: a scratch workspace, measuring a whole process, and tables."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from xybern.adapters._core.canary import NO_TELEMETRY

ROOT = Path(__file__).parent.parent

# Ten rules, one of which reads the arguments of the tool that is called, whatever its name.
CHARTER = "charter: 1\ndefault: allow\nrules:\n" + "".join(
    [
        *(f"  - {{action: tool_{n}, when: {{args.amount: {{gt: {n}00}}}}, then: block}}\n" for n in range(9)),
        '  - {when: {"args.ip?": {like: "10.*"}}, then: block}\n',
    ]
)


@contextmanager
def scratch() -> Iterator[dict[str, str]]:
    """An environment for a child process, with an empty XYBERN_HOME whose parent holds charter.yaml."""
    with tempfile.TemporaryDirectory(prefix="xybern-bench-") as folder:
        Path(folder, "charter.yaml").write_text(CHARTER)
        dropped = ("XYBERN_", "PYTHONDONTWRITEBYTECODE")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        yield inherited | NO_TELEMETRY | {"XYBERN_HOME": f"{folder}/home", "XYBERN_CHARTER": f"{folder}/charter.yaml"}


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


def percentiles(seconds: list[float]) -> list[str]:
    """The 50th and 99th, in milliseconds."""
    cuts = statistics.quantiles(seconds, n=100, method="inclusive")
    return [f"{cuts[49] * 1000:.2f}", f"{cuts[98] * 1000:.2f}"]


def table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(headings), *([str(cell) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(headings))]
    print(f"\n{title}")
    for row in cells:
        print(
            "  " + "  ".join(c.rjust(w) if n else c.ljust(w) for n, (c, w) in enumerate(zip(row, widths, strict=True)))
        )
