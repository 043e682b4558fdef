"""The proxy between real clients and servers. Run with `pytest -m peers tests/bridges`; it needs uv, node and npm."""

import fcntl
import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bridges.proxying import PROXY, call, enforce, held, request, text_of
from tests.server.servers import free_port
from tests.support import ROOT, eventually, listed, rules, xybern

pytestmark = [pytest.mark.peers, pytest.mark.timeout(600)]

SOURCES = Path(__file__).with_name("peers")
SDKS = {"python-1": "mcp==1.30.0", "python-2": "mcp==2.4.1"}
CHARTER = rules("""
    rules:
      - {action: write_file, unless: {args.path: {under: ./inside}}, then: block, reason: Writes stay inside}
      - {action: create_directory, then: escalate}
    budgets:
      - {action: confirm, max: 1}
    results:
      - {action: "read_*", mask: [secret]}
""")


@pytest.fixture(scope="session")
def peers():
    """The command of each client and server. Their environments are kept, and brought up to date."""
    folder = ROOT / ".envs" / "mcp-peers"
    folder.mkdir(parents=True, exist_ok=True)
    clients, servers = {}, {}
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name, requirement in SDKS.items():
            python = folder / name / "bin" / "python"
            if not python.exists():
                subprocess.run(["uv", "venv", "-q", "--python", sys.executable, folder / name], check=True)
            subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python, requirement], check=True)
            clients[name], servers[name] = [python, SOURCES / "client.py"], [python, SOURCES / "server.py"]
        for name in ("package.json", "client.mjs"):
            if not (folder / name).exists() or (folder / name).read_bytes() != (SOURCES / name).read_bytes():
                shutil.copy(SOURCES / name, folder)
        subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    clients["typescript"] = ["node", folder / "client.mjs"]
    servers["filesystem"] = ["node", folder / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js", "."]
    return clients, servers


@pytest.fixture
def connect(peers, clients):
    Path("inside").mkdir()
    enforce(CHARTER)

    def start(client, way, server, calls):
        proxy = [*PROXY, "--wait", "200"]
        command = peers[1][server]
        target = [*proxy, "--", *command] if way == "stdio" else [*proxy, "--url", serve(clients, command)[0]]
        if way == "http":
            target = [clients.listening([*target, "--port", "0"])[0]]
        return clients.start([*peers[0][client], json.dumps(calls), *target], stdout=subprocess.PIPE)

    return start


def serve(clients, command, port=None):
    process = clients.start([*command, str(port := port or free_port())])
    eventually(lambda: is_open(port), 120)
    return f"http://127.0.0.1:{port}/mcp", process


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def results_of(process):
    output = process.communicate(timeout=200)[0]
    assert process.returncode == 0
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("client", [*SDKS, "typescript"])
@pytest.mark.parametrize(
    ("way", "server"),
    [("stdio", "filesystem"), *((way, sdk) for way in ("stdio", "http", "stdio-to-http") for sdk in SDKS)],
)
def test_a_path_rule_a_mask_and_a_hold(connect, client, way, server):
    note, stray, new = (str(Path(name).absolute()) for name in ("inside/note", "stray", "new"))
    calls = [
        ("write_file", {"path": note, "content": "password=hunter2hunter2"}),
        ("write_file", {"path": str(Path("inside").absolute()) + "/../stray", "content": "x"}),
        ("read_text_file", {"path": note}),
        ("create_directory", {"path": new}),
    ]
    process = connect(client, way, server, calls)
    question = held()
    assert not Path(new).exists()
    xybern("approvals", "approve", question["id"])
    written, refused, read, made = results_of(process)

    assert not written["failed"] and Path(note).read_text() == "password=hunter2hunter2"
    assert refused["failed"] and "Writes stay inside" in refused["text"] and not Path(stray).exists()
    assert read["text"] == "password=[masked]"
    assert not made["failed"] and question["id"] in made["notices"][0] and Path(new).is_dir()
    assert [decision["verdict"] for decision in listed("log")] == ["allow", "block", "allow", "escalate", "allow"]


@pytest.mark.parametrize("way", ["stdio", "http", "stdio-to-http"])
def test_a_call_in_two_rounds_is_one_decision(connect, way):
    first, second = results_of(connect("python-2", way, "python-2", [("confirm", {})] * 2))
    assert first["text"] == "confirmed" and second["failed"]
    assert [(d["verdict"], d["outcome"]) for d in listed("log")] == [("allow", "ran"), ("block", None)]


@pytest.mark.parametrize("server", SDKS)
def test_a_client_on_stdio_outlives_its_servers_restart(peers, clients, server):
    enforce(CHARTER)
    Path("note").write_text("still here")
    url, process = serve(clients, peers[1][server], port := free_port())
    client = clients.stdio(server=["--url", url])
    about = {"name": "test", "version": "1"}
    client.ask(request(1, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=about))
    client.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert text_of(client.ask(call(2, "read_text_file", {"path": "note"}))) == "still here"

    process.kill()
    process.wait()
    serve(clients, peers[1][server], port)
    client.send(call(3, "read_text_file", {"path": "note"}))
    assert text_of(next(each for each in iter(client.next, None) if "id" in each)) == "still here"


@pytest.mark.parametrize("client", SDKS)
@pytest.mark.parametrize("issuer", ["anonymous", "names-itself"])
def test_a_client_signs_in_through_the_proxy_to_a_server_that_checks_the_audience(peers, clients, client, issuer):
    enforce(CHARTER)
    url, _ = serve(clients, [peers[1]["python-2"][0], SOURCES / "oauth_server.py", issuer])
    proxy, _ = clients.listening([*PROXY, "--url", url, "--port", "0"])
    process = clients.start([peers[0][client][0], SOURCES / "oauth_client.py", proxy], stdout=subprocess.PIPE)
    assert results_of(process) == [url]
    assert [decision["action"] for decision in listed("log")] == ["audience"]
