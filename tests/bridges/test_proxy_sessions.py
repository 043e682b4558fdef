"""The proxy as an HTTP server's client: sessions that are lost, and streams that are taken up again."""

import json
import time

import pytest

from tests.bridges.proxying import call, enforce, request, text_of
from tests.bridges.web import Site

pytestmark = pytest.mark.slow

STREAM = {"content-type": "text/event-stream"}


class Sessions:
    def __init__(self):
        self.open, self.begun, self.ran, self.version = set(), 0, [], "2025-11-25"

    def __call__(self, sent):
        if sent.method != "POST":
            return 405, b""
        message, headers = json.loads(sent.body), {}
        if message["method"] == "initialize":
            self.begun += 1
            self.open.add(session := str(self.begun))
            result, headers = {"protocolVersion": self.version}, {"mcp-session-id": session}
        elif sent.headers["mcp-session-id"] not in self.open:
            return 404, {"jsonrpc": "2.0", "id": "server-error", "error": {"code": -32600, "message": "No session"}}
        elif "id" not in message:
            return 202, b""
        elif message["method"] == "tools/call":
            self.ran.append(message["id"])
            result = {"content": [{"type": "text", "text": "done"}]}
        else:
            result = {"tools": []}
        return 200, {"jsonrpc": "2.0", "id": message["id"], "result": result}, headers


@pytest.fixture
def begin(clients):
    def start(site):
        enforce()
        client = clients.stdio(server=["--url", site.url + "/mcp"])
        client.ask(request(0, "initialize"))
        client.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        assert text_of(client.ask(call(1, "echo"))) == "done"
        return client

    return start


def test_requests_that_meet_a_lost_session_share_a_new_one_and_run_once(begin):
    with Site(server := Sessions()) as site:
        client = begin(site)
        server.open.clear()
        for id in (2, 3, 4):
            client.send(call(id, "echo"))
        assert [text_of(client.next()) for _ in range(3)] == ["done"] * 3
    assert server.begun == 2 and sorted(server.ran) == [1, 2, 3, 4]


def test_a_session_that_cannot_be_renewed_gives_an_error_and_is_tried_again(begin):
    with Site(server := Sessions()) as site:
        client = begin(site)
        server.open.clear()
        server.version = "2025-03-26"
        assert "lost our session" in client.ask(call(2, "echo"))["error"]["message"]
        server.version = "2025-11-25"
        assert text_of(client.ask(call(3, "echo"))) == "done"
    assert server.ran == [1, 3]


@pytest.mark.parametrize("ending", [{}, {"content-length": 999}], ids=["closed", "broken off"])
def test_a_stream_is_taken_up_again_no_sooner_than_the_server_asks(clients, ending):
    reopens = []

    def answer(sent):
        if sent.method == "POST":
            reopens.append(time.monotonic() + 1.4)
            return 200, b"id: 7\nretry: 1500\ndata:\n\n", STREAM | ending
        if time.monotonic() < reopens[0] or sent.headers["last-event-id"] != "7":
            return 429, b""
        return 200, b'data: {"jsonrpc": "2.0", "id": 1, "result": {}}\n\n', STREAM

    with Site(answer) as site:
        assert clients.stdio(server=["--url", site.url]).ask(request(1, "ping"))["result"] == {}
