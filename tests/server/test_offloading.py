"""Subprocesses answer what is slow to read or evaluate. `python -m benchmarks.neighbours` times what that spares."""

import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.server.servers import is_alive
from tests.server.signer import Signer
from tests.support import eventually, rules
from xybern.model.admin import LogQuery

CHARTER = rules("""
rules: [{action: run_sql, when: {args.sql: {sql: drop}}, then: block}]
budgets: [{action: upload, max: 2, per: workspace}]
""")
STATEMENT = "INSERT INTO t VALUES " + ", ".join(f"({n})" for n in range(500))
FILE = {"file": "An ordinary line.\n" * 2000}


def subprocesses(team):
    tasks = Path(f"/proc/{team.server.process.pid}/task")
    return [int(pid) for children in tasks.glob("*/children") for pid in children.read_text().split()]


def verdict(response):
    return response.raise_for_status().json()["verdict"]


def test_large_and_small_calls_share_rules_budgets_and_keys(team):
    team.admin_api.apply_charter(CHARTER, None)
    made = team.admin_api.create_key("agent", None, None, None)
    signer = Signer(team, key=made.secret)
    first = signer.question("upload", FILE)
    assert [verdict(signer.send(*first)) for _ in range(2)] == ["allow", "allow"]  # A repeat spends nothing.
    assert [verdict(signer.decide("upload", given)) for given in ({}, FILE, {})] == ["allow", "block", "block"]
    assert verdict(signer.decide("run_sql", {"sql": STATEMENT})) == "allow"
    assert verdict(signer.decide("run_sql", {"sql": f"{STATEMENT}; DROP TABLE t"})) == "block"
    assert len(team.admin_api.log(LogQuery())) == 6

    path, body, headers = signer.question("read", FILE)
    assert signer.send(path, body.replace(b"ordinary", b"tampered"), headers).status_code == 401
    team.admin_api.revoke_key(made.key.id)
    assert signer.send(path, body, headers).status_code == 401


@pytest.mark.skipif(sys.platform != "linux", reason="It finds the subprocesses in /proc")
def test_a_subprocess_that_hangs_holds_up_nobody_else_and_none_outlives_the_server(lone_team):
    lone_team.admin_api.apply_charter(CHARTER, None)
    loader, other = Signer(lone_team, "loader"), Signer(lone_team)
    assert verdict(other.decide("run_sql", {"sql": "SELECT 1"})) == "allow"
    assert not subprocesses(lone_team)
    assert verdict(loader.decide("run_sql", {"sql": STATEMENT})) == "allow"
    [first] = subprocesses(lone_team)

    os.kill(first, signal.SIGSTOP)
    request = loader.question("read", FILE)
    with ThreadPoolExecutor(1) as pool:
        try:
            stuck = pool.submit(loader.send, *request)
            eventually(lambda: unread_bytes(first))
            assert [verdict(other.decide("read", given)) for given in ({}, FILE)] == ["allow", "allow"]
        finally:
            os.kill(first, signal.SIGKILL)
        assert stuck.result().status_code == 500
    assert verdict(loader.send(*request)) == "allow"

    left = subprocesses(lone_team)
    lone_team.server.stop(signal.SIGKILL)
    assert left and eventually(lambda: not any(map(is_alive, left)))


def unread_bytes(pid):
    import fcntl
    import termios

    with open(f"/proc/{pid}/fd/0", "rb") as pipe:
        return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
