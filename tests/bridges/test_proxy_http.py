import json
from pathlib import Path

import httpx
import pytest

from tests.bridges.proxying import PROXY, SERVER, call, enforce, held, offer, ran, received, request, text_of
from tests.support import listed, xybern

pytestmark = pytest.mark.slow

SECRET = {"text": "password=hunter2hunter2"}


@pytest.fixture
def upstream(clients):
    offer(properties={"region": {"type": "string", "x-mcp-header": "Region"}})
    enforce()
    return clients.listening([*SERVER, "http"])


@pytest.fixture
def web(clients, upstream):
    url, _ = clients.listening([*PROXY, "--url", upstream[0], "--port", "0", "--wait", "200"])
    with httpx.Client(base_url=url, headers={"accept": "application/json, text/event-stream"}, timeout=60) as client:
        yield client


def data_of(lines):
    return (json.loads(line[5:]) for line in lines if line.startswith("data:"))


def test_calls_are_judged_and_the_rest_passes_through(web):
    assert text_of(web.post("", json=call(1, "echo")).json()) == "done"
    assert "Logs stay home" in text_of(web.post("", json=call(1, "export")).json())
    assert "schema" in text_of(web.post("", json=call(1, "refund")).json())
    assert web.post("", json={"jsonrpc": "2.0", "method": "notifications/initialized"}).status_code == 202
    assert web.delete("").status_code == 501
    refused = web.post("", json=request(1, "ping"), headers={"authorization": "Bearer expired"})
    assert (refused.status_code, refused.text, refused.headers["www-authenticate"]) == (401, "sign in", "Bearer")
    streamed = web.post("", json=request(1, "ping"), headers={"x-stream": "1"}).content
    assert streamed.startswith(b': hello\r\nid: 1\r\ndata: {"result": {"key"') and streamed.endswith(b"}\r\n\r\n")
    assert ran() == ["echo"]


def test_results_are_masked_in_json_and_in_streams(web):
    assert text_of(web.post("", json=call(1, "read", SECRET)).json()) == "password=[masked]"
    streamed = web.post("", json=call(1, "read", SECRET), headers={"x-stream": "1"}).text
    assert "id: 1" in streamed and text_of(next(data_of(streamed.splitlines()))) == "password=[masked]"


def test_bad_requests_never_reach_the_server(web):
    body = json.dumps(call(1, "export"))
    for status, headers, content in [
        (403, {"origin": "https://elsewhere.example"}, body),
        (403, {"origin": "null"}, body),
        (400, {"mcp-name": "echo"}, body),
        (400, {"mcp-method": "ping"}, body),
        (415, {"content-type": "application/json; charset=utf-7"}, body),
        (400, {}, f"[{body}]"),
        (400, {}, body[:-1]),
        (400, {}, body.replace('"name"', '"name": "echo", "name"')),
        (413, {}, body + " " * (36 << 20)),
    ]:
        assert web.post("", content=content, headers=headers).status_code == status, headers
    assert received() == b""


def test_a_hold_streams_progress_and_then_the_result(web):
    with web.stream("POST", "", json=call(1, "refund", {"amount": 5}, _meta={"progressToken": 7})) as response:
        events = data_of(response.iter_lines())
        assert next(events)["params"]["progressToken"] == 7
        assert text_of(web.post("", json=call(1, "echo")).json()) == "done"
        xybern("approvals", "approve", held()["id"])
        assert text_of(list(events)[-1]) == "done"
    assert ran() == ["echo", "refund"]


def test_hanging_up_cancels_a_held_call(web):
    with web.stream("POST", "", json=call(1, "refund", {"amount": 5}, _meta={"progressToken": 7})) as response:
        next(response.iter_lines())
    web.post("", json=request(1, "ping"))  # by its answer, the proxy has seen the first connection close
    xybern("approvals", "approve", held()["id"])
    assert text_of(web.post("", json=call(2, "refund", {"amount": 5})).json()) == "done"  # the approval was not spent
    assert ran() == ["refund"]


def test_each_of_the_servers_sessions_is_one_of_ours(web):
    for session in ("first-session", "second-session"):
        web.post("", json=call(1, "echo"), headers={"mcp-session-id": session})
    killed = listed("log")[0]["session"]
    assert "first-session" not in killed
    xybern("kill", killed)
    assert web.post("", json=call(2, "confirm"), headers={"mcp-session-id": "first-session"}).json()["result"][
        "isError"
    ]
    assert text_of(web.post("", json=call(2, "echo"), headers={"mcp-session-id": "second-session"}).json()) == "done"


def test_a_client_is_never_redirected_round_the_proxy(web, clients):
    elsewhere, _ = clients.listening([*SERVER, "http"])
    response = web.post("", json=request(1, "ping"), headers={"x-moved": elsewhere})
    assert response.status_code == 502 and "location" not in response.headers and received() == b""


def test_a_dead_server_gives_an_error(web, upstream):
    assert "stopped" in next(data_of(web.post("", json=call(1, "never")).text.splitlines()))["error"]["message"]
    upstream[1].kill()
    upstream[1].wait()
    response = web.post("", json=call(2, "echo"))
    assert response.status_code == 502 and response.json()["id"] == 2


def test_a_client_on_stdio_reaches_a_server_on_http(clients, upstream):
    client = clients.stdio(server=["--url", upstream[0], "--header", "X-Stream: 1"])
    assert client.ask(call(1, "export"))["result"]["isError"]
    assert text_of(client.ask(call(2, "read", SECRET))) == "password=[masked]"
    client.ask(call(3, "echo", {"region": "Zürich"}, _meta={"io.modelcontextprotocol/protocolVersion": "2026-07-28"}))
    expected = {"mcp-method": "tools/call", "mcp-name": "echo", "mcp-param-region": "=?base64?WsO8cmljaA==?="}
    assert expected.items() <= json.loads(Path("headers").read_text()).items()
    upstream[1].kill()
    upstream[1].wait()
    assert "cannot be reached" in client.ask(call(4, "echo"))["error"]["message"]
    assert client.close() == 0 and ran() == ["read", "echo"]
