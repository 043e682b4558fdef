"""How many signed, committed decisions and journalled records a server takes for each second of its CPU.

With --postgres it also starts a cluster, and counts the database's CPU with the server's.
"""

import asyncio
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from pydoc_data.topics import topics
from typing import TypeVar

from benchmarks.harness import CHARTER, percentiles, table
from tests.server.servers import Cluster, Server, Team, running
from tests.server.signer import Signer

T = TypeVar("T")

ROUNDS = 3
LOADS = [("decisions", 1, 600), ("decisions", 64, 5000), ("batched records", 2, 20_000)]  # what, connections, how many
BATCH = 2000
PROSE = topics["specialnames"]  # Each decision has 1 kB of it.


def cpu_seconds(pid: int) -> float:
    """Of a process and its live children."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = " ".join(file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children")).split()
    except OSError:
        return 0.0
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(cpu_seconds(int(child)) for child in children)


def prepared(team: Team, what: str, count: int) -> list[bytes]:
    """Signed beforehand, so that sending them leaves the machine to the server."""
    signer, given = Signer(team), {"ip": "203.0.113.9", "amount": 12, "note": "routine"}
    if what == "decisions":
        notes = (PROSE[n * 61 % (len(PROSE) - 1000) :][:1000] for n in range(count))
        requests = [
            signer.question("block_ip", given | {"note": note}, chain=f"chn_{n:08x}") for n, note in enumerate(notes)
        ]
    else:
        requests = []
        for start in range(0, count, BATCH):  # as a process sends them: in chains, and each with its outcome
            records = [signer.record(chain=f"chn_{n // 5:08x}") for n in range(start, start + BATCH)]
            outcomes = [["finished", record["id"], "ran", False, signer.name] for record in records]
            requests.append(signer.batch(*records, given=given, others=outcomes))
    head = "POST /api/v1{} HTTP/1.1\r\nhost: x\r\nx-api-key: {}\r\nxybern-signature: {}\r\ncontent-length: {}\r\n\r\n"
    return [
        head.format(path, team.agent_key, *named.values(), len(body)).encode() + body for path, body, named in requests
    ]


async def send_all(port: int, requests: list[bytes], connections: int, pause: float = 0) -> list[float]:
    waiting, latencies = iter(requests), []

    async def send_some() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in waiting:
            began = time.perf_counter()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
            latencies.append(time.perf_counter() - began)
            assert head.startswith(b"HTTP/1.1 200") and (b'"allow"' in body or b"/batches" in request[:30]), body
            if pause:
                await asyncio.sleep(pause)
        writer.close()

    await asyncio.gather(*(send_some() for _ in range(connections)))
    return latencies


def measure(store: str, server: Server, pids: list[int]) -> Iterator[list[object]]:
    team = Team([server])
    team.admin_api.apply_charter(CHARTER, None)
    for what, connections, count in LOADS:
        rounds = []
        for _ in range(ROUNDS):
            requests, recorded = prepared(team, what, count), team.admin_api.status().records
            before, began = list(map(cpu_seconds, pids)), time.perf_counter()
            latencies = asyncio.run(send_all(server.port, requests, connections))
            spent = [cpu_seconds(pid) - earlier for pid, earlier in zip(pids, before, strict=True)]
            rounds.append((sum(spent), time.perf_counter() - began, latencies, sum(spent[1:])))
            assert team.admin_api.status().records >= recorded + count
        cpu, wall, latencies, database = min(rounds)
        peak = int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pids[0]}/status").read_text())[0])
        yield [
            f"{store}, {what}",
            connections,
            f"{count / cpu:,.0f}",
            f"{database / count * 1e6:.0f}" if database else "",
            f"{count / wall:,.0f}",
            *percentiles(latencies),
            peak >> 10,
        ]


def on_each_store(measure: Callable[[str, Server, list[int]], Iterator[T]]) -> Iterator[T]:
    """`measure` gets the store's name, a new server, and the ids of the server's process and the database's."""
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="xybern-bench-"))
        with running(Server(home)) as [server]:
            yield from measure("SQLite", server, [server.process.pid])
        if "--postgres" in sys.argv:
            cluster = Cluster()
            stack.callback(cluster.remove)
            with running(Server(home, cluster.database())) as [server]:
                yield from measure("PostgreSQL", server, [server.process.pid, cluster.pid])


def main() -> None:
    headings = ["", "connections", "a CPU-second", "PostgreSQL's µs each", "a second", "p50 ms", "p99 ms", "peak MB"]
    table("Server: signed and committed", headings, on_each_store(measure))


if __name__ == "__main__":
    main()
