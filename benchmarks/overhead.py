"""What governing adds to a trivial tool call in each framework, with every record on disk.

Each variant is a process of its own, and they take turns. Usage: python -m benchmarks.overhead [FRAMEWORK ...]
"""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from benchmarks.guards import PEERS
from benchmarks.harness import ROOT, scratch, table
from benchmarks.peer import GUARDS_PYTHON, PEER_PYTHON, guards_environment, peer_environment

GENERATIONS, BURSTS, RUNS = 2, 12, 2
WAYS = ("sync", "async")
WORKER = Path(__file__).with_name("overhead_worker.py")


def measure(
    python: str, framework: str, way: str, variants: dict[str, dict[str, str]]
) -> dict[str, tuple[float, float]]:
    """Microseconds of CPU for each variant: of its calling thread in bursts, and of its whole process in long runs."""
    answers: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(GENERATIONS):
        with ExitStack() as stack:
            workers = {}
            for variant, extra in variants.items():
                command = [python, "-P", WORKER, framework, way, variant]
                options = {"env": stack.enter_context(scratch()) | extra, "text": True, "bufsize": 1}
                started = subprocess.Popen(command, stdin=-1, stdout=-1, stderr=subprocess.DEVNULL, **options)
                workers[variant] = stack.enter_context(started)
            for question in ["burst"] * BURSTS + ["run"] * RUNS:
                for variant, worker in workers.items():
                    answers[variant, question].append(ask(worker, question))
    return {variant: (min(answers[variant, "burst"]), min(answers[variant, "run"])) for variant in variants}


def ask(worker: subprocess.Popen[str], question: str) -> float:
    print(question, file=worker.stdin)
    for line in worker.stdout:
        if line.startswith("answer "):
            return json.loads(line.removeprefix("answer "))
    raise RuntimeError(f"{worker.args} ended early")


def rows(
    python: str, framework: str, modes: dict[str, dict[str, str]], label: str = "", ways: Sequence[str] = WAYS
) -> Iterator[list[str]]:
    source = (ROOT / "benchmarks" / "calls" / f"{framework}.py").read_text()
    for way in (way for way in ways if f"def {way}_call" in source):
        times = measure(python, framework, way, {"bare": {}} | modes)
        bare, bare_in_all = times["bare"]
        for mode in modes:
            added, in_all = times[mode][0] - bare, times[mode][1] - bare_in_all
            figures, ratios = (bare, added, in_all), (added / bare, in_all / bare_in_all)
            yield [f"{framework} {way}, {label}{mode}", *(f"{n:.0f}" for n in figures), *(f"{n:.2f}" for n in ratios)]


def main(frameworks: list[str]) -> None:
    from xybern.adapters._core import catalog

    installed = [framework.name.replace("-", "_") for framework, _ in catalog.installed()]
    found = []
    for framework in frameworks or [name for name in installed if find_spec(f"benchmarks.calls.{name}")]:
        modes = ["observe", "enforce"] if framework == "langchain" else ["enforce"]
        found += rows(sys.executable, framework, {mode: {} for mode in modes})
        if framework == "langchain" and PEER_PYTHON.exists():
            with peer_environment() as environment:
                found += rows(str(PEER_PYTHON), framework, {"observe": environment}, "the PyPI client: ")
        if framework == "langchain" and GUARDS_PYTHON.exists():
            with guards_environment() as environment:
                found += rows(str(GUARDS_PYTHON), framework, dict.fromkeys(PEERS, environment), ways=["sync"])
    headings = ["call", "bare µs", "added µs", "with background", "ratio", "with background"]
    table("Added to a trivial tool call (CPU)", headings, found)


if __name__ == "__main__":
    main(sys.argv[1:])
