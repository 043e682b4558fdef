"""What a server costs the process that uses it: CPU for each decision, and the time from approval to the tool."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import xybern
from benchmarks.harness import CHARTER, percentiles, table
from tests.server.compat import black_box
from tests.server.servers import Server, Team, running
from tests.support import eventually
from xybern import auto

ROUNDS, CALLS, APPROVALS = 5, 600, 100
ARGUMENTS = {"ip": "203.0.113.9", "amount": 12, "note": "routine"}


def deciding(team: Team, **options: str) -> Callable[[], object]:
    auto.connect(mode="enforce", base_url=team.url, api_key=team.agent_key, escalation_wait=60, **options)
    return lambda: xybern.authorize("block_ip", ARGUMENTS)


def timed(decide: Callable[[], object]) -> tuple[float, list[float]]:
    """The CPU of all this process's threads for each decision, and how long each took."""
    decide()
    cpu, latencies = time.process_time(), []
    for _ in range(CALLS):
        began = time.perf_counter()
        decide()
        latencies.append(time.perf_counter() - began)
    time.sleep(0.6)  # so that delivering the journal is counted
    return (time.process_time() - cpu) / CALLS, latencies


def peer_timed(team: Team, home: str) -> tuple[float, list[float]]:
    """The same for the PyPI client's explicit call, which is the cheapest way that it has."""
    command = [black_box.installed() / "python", "-P", Path(__file__).with_name("remote_peer.py")]
    environment = black_box.environment(team.url, home, team.agent_key)
    output = subprocess.check_output([*command, json.dumps(ARGUMENTS), str(CALLS)], env=environment, cwd=home)
    return tuple(json.loads(output))


def approval_latencies(team: Team) -> list[float]:
    """The approval goes to the second server, which the first must find out about from the database."""
    isolate, latencies = xybern.protected("isolate")(lambda n: time.perf_counter()), []
    with ThreadPoolExecutor(1) as pool:
        for n in range(APPROVALS):
            ran = pool.submit(isolate, n)
            [held] = eventually(team.admin_api.pending)
            time.sleep(0.03 + n % 25 / 1000)
            began = time.perf_counter()
            team.admin_api.answer(held.id, True, None)
            latencies.append(ran.result() - began)
    return latencies


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="xybern-bench-") as folder:
        os.environ["XYBERN_HOME"] = f"{folder}/client"
        with running(Server(f"{folder}/server"), Server(f"{folder}/server")) as servers:
            team = Team(servers)
            team.admin_api.apply_charter(CHARTER + "  - {action: isolate, then: escalate}\n", None)
            ways = {
                "signed request": lambda: timed(deciding(team, decide="server")),
                "the PyPI client, unsigned": lambda: peer_timed(team, folder),
                "at the edge": lambda: timed(deciding(team, decide="edge")),
            }
            rounds = [{name: measure() for name, measure in ways.items()} for _ in range(ROUNDS)]
            deciding(team, decide="server")
            approvals = approval_latencies(team)
    best = {name: min(each[name] for each in rounds) for name in ways}
    rows = [[name, f"{cpu * 1e6:.0f}", *percentiles(latencies)] for name, (cpu, latencies) in best.items()]
    table("Client: one enforced decision", ["", "CPU µs", "p50 ms", "p99 ms"], rows)
    table(
        "From approval to the tool running", ["", "p50 ms", "p99 ms"], [["across two servers", *percentiles(approvals)]]
    )


if __name__ == "__main__":
    main()
