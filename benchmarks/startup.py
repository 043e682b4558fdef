"""Import and connect(), and memory over a million calls."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import scratch, table
from benchmarks.peer import PEER_PYTHON, peer_environment

RESIDENT = "resident = lambda: int(open('/proc/self/statm').read().split()[1]) * 4096 / 1e6\n"
CONNECT = """
import sys, time
memory, started = resident(), time.perf_counter()
from xybern import auto
auto.connect(mode="observe")
print((time.perf_counter() - started) * 1e3, resident() - memory, "langchain_core" in sys.modules)
"""
MILLION = """
import xybern
xybern.auto.connect(mode="enforce")
tool = xybern.protected("block_ip")(lambda ip: ip)
for calls in range(1, 1_000_001):
    tool(f"203.0.{calls}")
    if calls % 200_000 == 0:
        print(f"{calls:,} {resident():.0f}")
"""


def run(python: str | Path, source: str, environment: dict[str, str]) -> str:
    command = [python, "-P", "-c", RESIDENT + source]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout


def main() -> None:
    with scratch() as ours, scratch() as theirs, peer_environment() as loopback:
        variants = {"Xybern": (sys.executable, ours)}
        if PEER_PYTHON.exists():
            variants["the PyPI client"] = (PEER_PYTHON, theirs | loopback)
        runs = [
            {name: run(python, CONNECT, env).split()[-3:] for name, (python, env) in variants.items()} for _ in range(9)
        ]
        best = {name: min((one[name] for one in runs), key=lambda figures: float(figures[0])) for name in variants}
        rows = [[name, f"{float(ms):.0f}", f"{float(mb):.0f}", imported] for name, (ms, mb, imported) in best.items()]
        table("Import and connect()", ["", "ms", "MB added", "imports LangChain"], rows)
        table("Memory while calling", ["calls", "MB"], map(str.split, run(sys.executable, MILLION, ours).splitlines()))


if __name__ == "__main__":
    main()
