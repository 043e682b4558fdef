"""One server with 200 connected processes and 1,000 waiting holds, and then with ten times what it will take.

It fails if a hold is lost, if deciding stops, or if overload is met with anything but 429 in bounded memory.
"""

import asyncio
import multiprocessing
import os
import re
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, redirect_stderr
from pathlib import Path
from typing import Any

import uvloop

import xybern
from benchmarks.server import cpu_seconds, percentiles, prepared, send_all
from tests.server.servers import Server, Team, running
from tests.support import eventually, rules
from xybern import auto
from xybern.server.admission import MAX_BYTES, MAX_REQUESTS

PROCESSES, HOLDS_EACH, DECISIONS = 200, 5, 2000
OVERLOAD, WAVES = 10, 3
MAX_GROWTH = 500  # MB, which is less than the bodies in one wave
_OPENED_AT_ONCE = 512
CHARTER = rules("rules: [{action: isolate, then: escalate}]")


def client(team: Team, home: str, number: int, ran: Any) -> None:
    @xybern.protected
    async def isolate(host: int) -> None:
        ran[host] += 1

    async def hold() -> None:
        await asyncio.gather(*(isolate(number * HOLDS_EACH + n) for n in range(HOLDS_EACH)))

    with open(Path(home, "clients.log"), "a") as log, redirect_stderr(log):
        os.environ.update(team.env(), XYBERN_HOME=home)
        auto.connect(mode="enforce", escalation_wait=300, timeout=60)
        asyncio.run(hold())


def holding(stack: ExitStack, team: Team, home: str) -> Iterator[tuple[str, object]]:
    forking, pid = multiprocessing.get_context("fork"), team.server.process.pid
    ran = forking.RawArray("b", PROCESSES * HOLDS_EACH)
    clients = [forking.Process(target=client, args=(team, home, number, ran)) for number in range(PROCESSES)]
    for process in clients:
        process.start()
        stack.callback(process.kill)
    eventually(lambda: (now := team.admin_api.status()).pending == len(ran) and len(now.processes) == PROCESSES, 120)
    yield "connected processes, waiting holds", f"{PROCESSES}, {len(ran):,}"

    cpu = cpu_seconds(pid)
    time.sleep(3)
    yield "  the server's CPU while they wait", f"{(cpu_seconds(pid) - cpu) / 3:.0%}"
    yield "  its memory", f"{megabytes(pid, 'VmRSS')} MB"
    latencies = asyncio.run(send_all(team.server.port, prepared(team, "decisions", DECISIONS), 1))
    yield f"  {DECISIONS:,} decisions meanwhile, p50 and p99", ", ".join(percentiles(latencies)) + " ms"

    yield from overloading(team)

    assert not any(ran) and all(process.is_alive() for process in clients), "A hold did not last"
    began = time.monotonic()
    for held in team.admin_api.pending():
        team.admin_api.answer(held.id, True, None)
    for process in clients:
        process.join(120)
    assert set(ran) == {1}, f"Each approved call should have run once: {Counter(ran)}"
    yield "then all approved, and each run once, in", f"{time.monotonic() - began:.1f} s"


def overloading(team: Team) -> Iterator[tuple[str, object]]:
    pid = team.server.process.pid
    [batch] = prepared(team, "batched records", 1)
    floods = {
        "decisions": lambda: prepared(team, "decisions", OVERLOAD * MAX_REQUESTS),
        f"batches of {len(batch) >> 10} kB": lambda: [batch] * (OVERLOAD * MAX_BYTES // len(batch)),
    }
    before = megabytes(pid, "VmRSS")
    for what, make in floods.items():
        requests, peaks, answers = make(), [], Counter[int]()
        for _ in range(WAVES):
            answers += uvloop.run(flood(team.server.port, requests))
            peaks.append(megabytes(pid, "VmHWM"))
        yield f"{len(requests):,} {what} at once, {WAVES} times", ", ".join(f"{n:,} of {s}" for s, n in answers.items())
        yield "  peak memory after each", ", ".join(map(str, peaks)) + " MB"
        assert answers.keys() == {200, 429}, answers
        assert peaks[-1] - before < MAX_GROWTH, f"Memory grew from {before} to {peaks} MB"


async def flood(port: int, requests: list[bytes]) -> Counter[int]:
    """Each on a connection of its own, all opened beforehand."""
    connections = []
    for start in range(0, len(requests), _OPENED_AT_ONCE):
        opening = (asyncio.open_connection("127.0.0.1", port) for _ in requests[start : start + _OPENED_AT_ONCE])
        connections += await asyncio.gather(*opening)

    async def send(request: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> int:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        writer.transport.abort()
        return int(head[9:12])

    sending = (send(request, *connection) for request, connection in zip(requests, connections, strict=True))
    return Counter(await asyncio.wait_for(asyncio.gather(*sending), 120))


def megabytes(pid: int, figure: str) -> int:
    return int(re.findall(rf"{figure}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) >> 10


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="xybern-bench-"))
        team = Team(stack.enter_context(running(Server(f"{folder}/server"))))
        team.admin_api.apply_charter(CHARTER, None)
        print("\nOne server's capacity, on SQLite", flush=True)
        for what, figure in holding(stack, team, folder):
            print(f"  {what:<44}{figure}", flush=True)


if __name__ == "__main__":
    main()
