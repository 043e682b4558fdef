"""How long one agent's small decisions take while another sends large calls to the same server without a pause.

With --postgres it also starts a cluster. Times are by the clock, so it needs two idle cores.
"""

import asyncio
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import httpx

from benchmarks.harness import percentiles, table
from benchmarks.samples import prose, rows
from benchmarks.server import on_each_store, prepared, send_all
from tests.server.servers import Server, Team
from tests.server.signer import Signer
from tests.support import rules

CALLS, PAUSE = 500, 0.003
CHARTER = rules("""
rules:
  - {action: run_sql, when: {args.text: {sql: drop}}, then: block}
  - {action: shell, when: {args.text: {command: sudo}}, then: block}
  - {action: store, when: {args.text: {contains: drop table}}, then: block}
""")


def statement(size: int, chance: Random) -> str:
    n = chance.randrange(10_000)
    return "INSERT INTO t (a, b, c) VALUES " + ", ".join(f"({i}, 'name {n}', 1.5)" for i in range(size // 26))


def script(size: int, chance: Random) -> str:
    n = chance.randrange(10_000)
    return " && ".join(f"cp 'src/{n} {i}.py' out/" for i in range(size // 30))


NEIGHBOURS: dict[str, tuple[str, Callable[[int, Random], object], int]] = {
    "55 kB statements": ("run_sql", statement, 55_000),
    "5 kB statements": ("run_sql", statement, 5000),
    "55 kB shell lines": ("shell", script, 55_000),
    "100 kB of prose": ("store", prose, 100_000),
    "32 MiB of prose": ("store", prose, 32 << 20),
    "8 MiB of rows": ("insert", rows, 8 << 20),
}


def send_large(signer: Signer, neighbour: str, answered: Any) -> None:
    """It stands for an agent on another machine, so its own work gives way to the server's."""
    os.nice(19)
    action, make, size = NEIGHBOURS[neighbour]
    key = {"x-api-key": signer.team.agent_key}
    client = httpx.Client(base_url=f"{signer.team.url}/api/v1", headers=key, timeout=60, trust_env=False)
    chance = Random(1)
    while True:
        path, body, headers = signer.question(action, {"text": make(size, chance)})
        assert client.post(path, content=body, headers=headers).json()["verdict"] == "allow"
        answered.value += 1


def small_calls(team: Team) -> list[float]:
    return asyncio.run(send_all(team.server.port, prepared(team, "decisions", CALLS), 1, PAUSE))


def measure(store: str, server: Server, pids: list[int]) -> Iterator[list[object]]:
    team, processes = Team([server]), multiprocessing.get_context("fork")
    team.admin_api.apply_charter(CHARTER, None)
    alone = percentiles(small_calls(team) + small_calls(team))
    yield [f"{store}, alone", *alone, ""]
    for neighbour in NEIGHBOURS:
        answered = processes.RawValue("i")
        loader = processes.Process(target=send_large, args=(Signer(team, "loader"), neighbour, answered), daemon=True)
        loader.start()
        while not answered.value:
            assert loader.is_alive()
            time.sleep(0.01)
        beside = percentiles(small_calls(team))
        assert loader.is_alive()
        loader.kill()
        yield [f"{store}, {neighbour}", *beside, f"{float(beside[1]) / float(alone[1]):.1f}"]


def main() -> None:
    table(
        "A small decision beside another agent's",
        ["", "p50 ms", "p99 ms", "times its usual p99"],
        on_each_store(measure),
    )


if __name__ == "__main__":
    main()
