"""`xybern gateway` and `xybern run --gateway`, in processes of their own."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.models.loops import LOOPS, Program
from tests.support import ROOT, eventually, listed, rules, script, xybern
from xybern.model_calls.hooks.sending import sending

REASON = "Logs stay at home"
CHARTER = rules(f"""
    rules:
      - {{action: export_logs, then: block, reason: {REASON}}}
      - {{action: wipe, then: terminate, reason: Never}}
      - {{action: isolate, then: escalate}}
      - {{action: payroll, unless: {{user: ana}}, then: block}}
""")
BLOCK, EXPORT = ("block_ip", {"to": "203.0.113.7"}), ("export_logs", {"to": "afar"})
REQUEST = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Handle alert 1042."}]}
NODE_PACKAGES = [
    "openai@6.49.0",
    "@anthropic-ai/sdk@1.25.0",
    "ai@6.0.347",
    "@ai-sdk/openai@3.0.141",
    "@ai-sdk/anthropic@3.0.146",
    "zod@4.6.7",
]


@pytest.fixture(autouse=True)
def charter():
    Path("charter.yaml").write_text(CHARTER)
    with sending():  # Earlier tests have left their hooks in this process.
        yield


@pytest.fixture
def gateway(provider):
    started = []

    def start(mode="--enforce", url=provider.url):
        options = filter(None, [mode, "--charter=charter.yaml", "--port=0", f"--upstream=model={url}"])
        command = [sys.executable, "-m", "xybern", "gateway", *options]
        started.append(process := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return "http://" + next(line for line in process.stderr if "/model" in line).split("http://")[1].split()[0]

    yield start
    for process in started:
        process.terminate()
        assert "key-of-the-program" not in process.communicate()[1]


def verdicts():
    return [(record["action"], record["verdict"]) for record in listed("log")]


def test_a_loop_is_governed_and_its_key_is_only_forwarded(gateway, provider, home):
    url, provider.turns = gateway(), [[EXPORT], [BLOCK, EXPORT]]
    answer = httpx2.post(
        f"{url}/v1/chat/completions?v=1", json=REQUEST, headers={"authorization": "key-of-the-program"}
    )
    assert [call["function"]["name"] for call in answer.json()["choices"][0]["message"]["tool_calls"]] == ["block_ip"]
    assert provider.heard(REASON)
    assert {(path, headers["authorization"]) for path, headers, _ in provider.heads} == {
        ("/v1/chat/completions?v=1", "key-of-the-program")
    }
    assert verdicts() == [("export_logs", "block"), ("block_ip", "allow"), ("export_logs", "block")]
    assert not [file for file in home.rglob("*") if file.is_file() and b"key-of-the-program" in file.read_bytes()]


def test_only_named_upstreams_are_reached_and_other_routes_pass(gateway, provider):
    url = gateway()
    assert httpx2.get(f"{url}/v1/models").json() == {"object": "list", "data": []}
    assert httpx2.post(f"{url}/v1/embeddings", json={"input": "a"}).status_code == 200
    assert httpx2.get(url.replace("/model", "/other") + "/v1/models").status_code == 404
    assert httpx2.get(f"{url}/v1/%2e%2e/admin").status_code == 400
    assert httpx2.get(f"{url}/v1/models", headers={"origin": "https://site.example"}).status_code == 403
    assert provider.requests == [{}, {"input": "a"}]


def test_observing_passes_every_byte_unchanged(gateway, provider):
    url, provider.turns, provider.compresses = gateway("--observe"), [[EXPORT], b"data: {broken\n\n"], True
    for _ in range(2):
        body = json.dumps(REQUEST | {"stream": True}, indent=1).encode()
        with httpx2.stream(
            "POST", f"{url}/v1/chat/completions", content=body, headers={"accept-encoding": "gzip"}
        ) as answer:
            assert (b"".join(answer.iter_raw()), answer.headers["content-encoding"]) == (provider.sent[-1], "gzip")
        assert provider.heads[-1][2] == body
    assert verdicts() == [("export_logs", "block")]


@pytest.mark.parametrize("streams", [False, True])
def test_a_refusal_that_ends_the_session_is_an_error(gateway, provider, streams):
    url, provider.turns = gateway(), [["Wiping.", ("wipe", {"what": "everything"})]]
    answer = httpx2.post(f"{url}/v1/chat/completions", json=REQUEST | {"stream": streams})
    assert answer.status_code == (200 if streams else 403)
    assert "the session is over: Never" in answer.text and "everything" not in answer.text


def test_a_request_that_is_refused_is_not_forwarded(gateway, provider):
    url = gateway()
    assert httpx2.post(f"{url}/v1/chat/completions", content=b"{").status_code == 403
    assert provider.requests == []


def test_headers_name_the_user_and_the_session(gateway, provider):
    url, provider.turns = gateway(), [[("payroll", {})]] * 2
    for user in ("ana", "bo"):
        httpx2.post(
            f"{url}/v1/chat/completions",
            json=REQUEST,
            headers={"x-xybern-user": user, "x-xybern-session": f"chat-{user}"},
        )
    assert [(each["user"], each["session"], each["verdict"]) for each in listed("log")] == [
        ("ana", "chat-ana", "allow"),
        ("bo", "chat-bo", "block"),
    ]
    assert "x-xybern-user" not in provider.heads[0][1]


def test_text_flows_while_a_call_is_held(gateway, provider):
    url, provider.turns = gateway(), [["Wait.", ("isolate", {"to": "prod"})]]
    with httpx2.stream("POST", f"{url}/v1/chat/completions", json=REQUEST | {"stream": True}, timeout=100) as answer:
        lines = answer.iter_lines()
        assert "isolate" not in next(line for line in lines if "Wait." in line or "isolate" in line)
        (held,) = eventually(lambda: listed("approvals", "list"))
        assert httpx2.post(f"{url}/v1/chat/completions", json=REQUEST).status_code == 200
        xybern("approvals", "approve", held["id"])
        assert "isolate" in "".join(lines)


def test_a_program_that_hangs_up_stops_the_model(gateway, provider):
    url, provider.turns = gateway(), [["A long answer." * 9999]]
    written, has_left = [], threading.Event()
    provider.before_event = lambda event: written.append(event) or len(written) < 3 or has_left.wait(100)
    with httpx2.stream("POST", f"{url}/v1/chat/completions", json=REQUEST | {"stream": True}) as answer:
        next(answer.iter_raw())
    assert httpx2.get(f"{url}/v1/models").status_code == 200
    has_left.set()
    eventually(lambda: provider.hung_up)


@pytest.mark.parametrize("name", ["responses-stored-stream", "tool-runner-stream", "gemini-async-stream"])
def test_the_sdks_work_through_it(gateway, provider, monkeypatch, name):
    url, provider.turns, program = gateway(), [[EXPORT], [EXPORT, BLOCK]], Program()
    for variable, value in provider.environment().items():
        monkeypatch.setenv(variable, value.replace(provider.url, url))
    assert LOOPS[name](provider, program).endswith("Done.")
    assert program.ran == [BLOCK]


POST = """
    import json, os, sys
    from urllib.request import Request, urlopen
    import httpx2

    url, body = os.environ["OPENAI_BASE_URL"] + "/chat/completions", b'{"model": "gpt-4o", "messages": []}'
    print(urlopen(Request(url, body)).read(), httpx2.post(url, content=body).text)
    sys.exit(7)
"""


def test_run_points_the_variables_at_a_gateway_and_each_call_is_decided_once(provider):
    provider.turns = [[EXPORT, BLOCK]] * 2
    done = xybern("run", "--enforce", "--gateway", "sh", "-c", f"{sys.executable} {script(POST)}", check=False)
    assert (done.returncode, done.stdout.count("block_ip"), done.stdout.count("export_logs")) == (7, 2, 0)
    assert sorted(verdicts()) == [("block_ip", "allow")] * 2 + [("export_logs", "block")] * 2


POST_TO_BASE = """
    import asyncio, os, aiohttp

    async def main():
        async with aiohttp.ClientSession(os.environ["OPENAI_BASE_URL"] + "/") as session:
            await (await session.post("chat/completions", json={"model": "gpt-4o", "messages": []})).read()

    asyncio.run(main())
"""


def test_a_call_is_decided_once_when_the_gateway_is_the_base_of_an_aiohttp_session(provider):
    pytest.importorskip("aiohttp")
    provider.turns = [[BLOCK]]
    xybern("run", "--enforce", "--gateway", sys.executable, script(POST_TO_BASE))
    assert verdicts() == [("block_ip", "allow")]


def test_run_passes_a_signal_on(provider):
    command = [sys.executable, "-m", "xybern", "run", "--gateway", "sh", "-c", "echo started; exec sleep 100"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM


@pytest.fixture(scope="session")
def node_modules():
    folder = ROOT / ".envs" / "npm-models"
    options = ["--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(["npm", "install", "--prefix", folder, *options, *NODE_PACKAGES], check=True)
    return folder / "node_modules"


@pytest.mark.peers
@pytest.mark.parametrize("how", ["whole", "stream"])
@pytest.mark.parametrize("sdk", ["openai", "anthropic", "vercel-openai", "vercel-anthropic"])
def test_node_programs_are_governed(provider, node_modules, sdk, how):
    Path("node_modules").symlink_to(node_modules)
    script(Path(__file__).with_name("agent.mjs").read_text(), "agent.mjs")
    provider.turns = [["Let me see. ", EXPORT], [EXPORT, BLOCK]]
    done = xybern("run", "--enforce", "--gateway", "node", "agent.mjs", sdk, how)
    assert done.stdout.splitlines() == ["ran block_ip 203.0.113.7", "Done."]
    assert provider.heard(REASON)
    log = listed("log")
    assert [(each["agent"], each["verdict"], each["outcome"]) for each in log] == [("agent", "block", None)] * 2 + [
        ("agent", "allow", "ran")
    ]


@pytest.fixture
def realtime():
    """A provider that says each message back, to a caller with its key."""

    def admit(connection, request):
        return None if request.headers.get("authorization") == "key" else connection.respond(401, "")

    def echo(connection):
        connection.send(connection.request.path)
        for message in connection:
            connection.close(4000, "Asked to") if message == "hang up" else connection.send(message)

    with serve(echo, "127.0.0.1", 0, process_request=admit, subprotocols=["realtime"], max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.socket.getsockname()[1]}"


def talk(url, key="key"):
    options = {"additional_headers": {"authorization": key}, "subprotocols": ["realtime"], "max_size": None}
    return connect(f"ws{url.removeprefix('http')}/v1/realtime?model=m", proxy=None, **options)


def test_observing_carries_a_websocket(gateway, realtime):
    url = gateway("--observe", realtime)
    with talk(url) as socket:
        assert (socket.subprotocol, socket.recv()) == ("realtime", "/v1/realtime?model=m")
        for message in "é" * 2_000_000, b"\0\xff", "":
            socket.send(message)
            assert socket.recv() == message
        socket.send("hang up")
        with pytest.raises(ConnectionClosed, match=r"4000.*Asked to"):
            socket.recv()
    with pytest.raises(InvalidStatus, match="401"):
        talk(url, key="wrong")


def test_enforcing_carries_no_websocket_and_ends_one_that_is_open(gateway, realtime):
    url = gateway(None, realtime)
    with talk(url) as socket:
        xybern("enforce", "on")
        with pytest.raises(ConnectionClosed, match="cannot be governed"):
            eventually(lambda: socket.send("Again") or not socket.recv())
    with pytest.raises(InvalidStatus, match="403"):
        talk(url)
