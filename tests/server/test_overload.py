"""A server under more than it will take. `python -m benchmarks.capacity` shows the same at full size."""

import resource
import socket
from contextlib import ExitStack

import pytest

import xybern
from tests.server.servers import Server, Team, running
from tests.server.signer import Signer
from tests.support import ALLOW_ALL, eventually
from xybern import auto
from xybern.protocol.wire import MAX_BODY
from xybern.server.admission import MAX_BYTES, MAX_REQUESTS, SMALL

pytestmark = [pytest.mark.slow, pytest.mark.faulty]


@pytest.fixture
def team(tmp_path):
    """Its server starts with fewer files allowed than it takes requests."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (MAX_REQUESTS, most))
    with running(Server(tmp_path / "server")) as started:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
        yield Team(started)


def begin(stack, team, path, count, size):
    """Requests whose bodies have yet to come."""
    head = f"POST /api/v1{path} HTTP/1.1\r\nhost: x\r\nx-api-key: {team.agent_key}\r\ncontent-length: {size}\r\n"
    for _ in range(count):
        connection = stack.enter_context(socket.create_connection(("127.0.0.1", team.server.port), 60))
        connection.sendall(f"{head}expect: 100-continue\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 100")


def test_too_many_decisions_get_429_which_never_fails_open_and_spares_other_workspaces(team):
    team.admin_api.apply_charter(ALLOW_ALL, None)
    signer, neighbour, ran = Signer(team), Signer(Team(team.servers)), []
    auto.connect(mode="enforce", base_url=team.url, api_key=team.agent_key, fail_open=True, timeout=3)
    with ExitStack() as stack:
        begin(stack, team, "/decisions", MAX_REQUESTS, 100)
        refused = signer.decide()
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        with pytest.raises(xybern.XybernUnavailable, match="too many requests"):
            xybern.protected("pay")(lambda: ran.append(1))()
        assert not ran
        assert neighbour.decide().status_code == 200
    eventually(lambda: signer.decide().status_code == 200)


def test_too_many_bytes_get_429_while_small_calls_are_decided(team):
    signer, large = Signer(team), {"note": "x" * SMALL}
    with ExitStack() as stack:
        begin(stack, team, "/batches", MAX_BYTES // MAX_BODY, MAX_BODY)
        begin(stack, team, "/decisions", MAX_BYTES // MAX_BODY, MAX_BODY)
        assert signer.send(*signer.batch(signer.record(), given=large)).status_code == 429
        assert signer.decide(given=large).status_code == 429
        assert signer.decide().status_code == 200
    eventually(lambda: signer.send(*signer.batch(signer.record(), given=large)).status_code == 200)


def test_the_pypi_client_is_told_to_block_since_it_would_take_429_for_an_outage(team):
    Signer(team)
    with ExitStack() as stack:
        begin(stack, team, "/enforce/intercept", MAX_BYTES // MAX_BODY, MAX_BODY)
        answer = team.api("POST", "/enforce/intercept", json={"action_type": "pay", "note": "x" * SMALL})
        assert (answer.json()["decision"], "too many requests" in answer.text) == ("block", True)
