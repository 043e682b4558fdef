"""What governing adds to a LangChain call with what agents really send, beside the PyPI client.

Usage: python -m benchmarks.traffic [RUNS.jsonl.gz ...]. A line of such a file has `steps`, and each of those that is a
call has `tool`, `args` and `result`.
"""

import gzip
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import scratch, table
from benchmarks.overhead import ask
from benchmarks.peer import PEER_PYTHON, peer_environment
from benchmarks.samples import KINDS

ROUNDS, MOST_CALLS = 6, 500
SIZES = {"100 bytes": 100, "1 kB": 1000, "10 kB": 10_000, "1 MB": 1_000_000}
WORKER = Path(__file__).with_name("traffic_worker.py")


def cases(recordings: list[str]) -> Iterator[tuple[str, list[dict[str, object]]]]:
    chance = random.Random()
    yield "two small arguments", [{"tool": "block_ip", "args": {"ip": "203.0.113.7", "minutes": 5}}] * MOST_CALLS
    for path in recordings:
        with gzip.open(path) as lines:
            steps = [step for line in lines for step in json.loads(line)["steps"] if "tool" in step]
        yield Path(path).name, chance.sample(steps, min(len(steps), MOST_CALLS))
    for label, size in SIZES.items():
        for kind, make in KINDS.items():
            values = (make(size, chance) for _ in range(min(100, 2_000_000 // size)))
            yield f"{label} of {kind}", [{"tool": "store", "args": {"value": value}} for value in values]


def added(workers: list[subprocess.Popen[str]], question: str, rounds: int) -> list[str]:
    """Give what we add to the bare call, what the peer adds, and their ratio."""
    answers = [[ask(worker, question) for worker in workers] for _ in range(rounds)]
    bare, ours, *peer = map(min, zip(*answers, strict=True))
    theirs = [f"{peer[1] - peer[0]:,.0f}", f"{(ours - bare) / (peer[1] - peer[0]):.2f}"] if peer else ["", ""]
    return [f"{ours - bare:,.0f}", *theirs]


def main(recordings: list[str]) -> None:
    with ExitStack() as stack:

        def start(python: object, variant: str, extra: dict[str, str]) -> subprocess.Popen[str]:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            options = pipes | {"env": stack.enter_context(scratch()) | extra, "text": True, "bufsize": 1}
            command = [str(python), "-P", WORKER, variant]
            return stack.enter_context(subprocess.Popen(command, **options))

        workers = [start(sys.executable, variant, {}) for variant in ("bare", "enforce")]
        if PEER_PYTHON.exists():
            extra = stack.enter_context(peer_environment())
            workers += [start(PEER_PYTHON, variant, extra) for variant in ("bare", "observe")]
        folder, found = stack.enter_context(tempfile.TemporaryDirectory()), []
        for number, (name, calls) in enumerate(cases(recordings)):
            (path := Path(folder, f"{number}.json")).write_text(json.dumps(calls))
            found.append([name, *added(workers, f"burst {path}", ROUNDS), *added(workers, f"run {path}", 1)])
    headings = ["with", "on its thread", "PyPI client", "ratio", "in the process", "PyPI client", "ratio"]
    table("Added to a LangChain call (µs of CPU)", headings, found)


if __name__ == "__main__":
    main(sys.argv[1:])
