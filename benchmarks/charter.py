"""`Charter.decide` and loading, beside whichever peers of peers.txt are installed: python -m benchmarks.charter"""

import random
import sys
import tempfile
import time
from itertools import starmap
from pathlib import Path
from typing import Any

from benchmarks.charter_engines import OURS, PEERS, Limit, Refuses
from benchmarks.harness import table

Request = tuple[str, str, dict[str, Any]]

ROUNDS = 9
REQUESTS = 20_000
BATCH = 20
SECONDS_A_ROUND = 0.25  # slow engines get through fewer of the requests


def workload(size: int, rng: random.Random) -> list[Limit]:
    agents = round(size**0.5)
    return [
        Limit(
            f"agent-{n % agents}", f"tool_{n // agents}", rng.randrange(100, 10_000), f"d{rng.randrange(999)}.example"
        )
        for n in range(size)
    ]


def request(limit: Limit, rng: random.Random) -> Request:
    """A third are refused, half of those for each reason."""
    fault = rng.randrange(6)
    amount = limit.most + rng.randrange(1, 500) if fault == 0 else rng.randrange(limit.most)
    domain = limit.domain if fault == 1 else f"ok{rng.randrange(999)}.example"
    return limit.agent, limit.tool, {"amount": amount, "destination": f"user{rng.randrange(10**6)}@{domain}"}


def is_refused(limit: Limit, arguments: dict[str, Any]) -> bool:
    return bool(arguments["amount"] > limit.most or arguments["destination"].endswith("@" + limit.domain))


def microseconds_each(name: str, refuses: Refuses, requests: list[Request], expected: list[bool]) -> float:
    verdicts: list[bool] = []
    started = time.process_time()
    while len(verdicts) < len(requests) and time.process_time() - started < SECONDS_A_ROUND:
        verdicts += starmap(refuses, requests[len(verdicts) : 2 * len(verdicts) + BATCH])
    spent = time.process_time() - started
    if verdicts != expected[: len(verdicts)]:
        sys.exit(f"{name} gave a wrong verdict")
    return spent / len(verdicts) * 1e6


def loaded(limits: list[Limit]) -> dict[str, tuple[Refuses, float]]:
    """Each engine, and the CPU seconds of its quickest load."""
    engines = {}
    for name, engine in (OURS | PEERS).items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                load = engine(limits, Path(folder))
            except ModuleNotFoundError:
                continue
            times: list[float] = []
            while len(times) < 3 and sum(times) < 3:
                started = time.process_time()
                refuses = load()
                times.append(time.process_time() - started)
            engines[name] = refuses, min(times)
    return engines


def report(size: int) -> None:
    rng = random.Random(size)
    limits = workload(size, rng)
    engines = loaded(limits)
    rounds: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(ROUNDS):
        chosen = rng.choices(limits, k=REQUESTS)
        requests = [request(limit, rng) for limit in chosen]
        expected = [is_refused(limit, arguments) for limit, (_, _, arguments) in zip(chosen, requests, strict=True)]
        for name, (refuses, _) in engines.items():
            rounds[name].append(microseconds_each(name, refuses, requests, expected))

    best_peer = min((min(rounds[name]) for name in engines if name in PEERS), default=None)
    rows = []
    for name, (_, seconds) in engines.items():
        best = min(rounds[name])
        ratio = f"{best / best_peer:.2f}" if best_peer else "-"
        rows.append([name, f"{best:,.2f}", f"{rounds[name][0]:,.2f}", ratio, f"{seconds:.3f}"])
    table(f"{size:,} rules", ["", "decide µs", "first round", "of best peer", "load s"], rows)
    if absent := [name for name in PEERS if name not in engines]:
        print("not installed:", ", ".join(absent))


if __name__ == "__main__":
    print(f"CPU time, best of {ROUNDS} interleaved rounds of fresh requests. Every verdict is checked.")
    report(10)
    report(10_000)
