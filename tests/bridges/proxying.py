"""Running the proxy as a client would."""

import json
import queue
import re
import subprocess
import sys
import threading
from pathlib import Path

from tests.support import eventually, listed, rules, xybern

SERVER = [sys.executable, str(Path(__file__).with_name("plain_server.py"))]
PROXY = [sys.executable, "-m", "xybern", "mcp-proxy"]

CHARTER = rules("""
    rules:
      - {action: export, then: block, reason: Logs stay home}
      - {action: [refund, confirm], then: escalate, reason: A person decides}
      - {action: echo, when: {"args.mode?": {is: loud}}, then: block}
    results:
      - {action: read, mask: [secret]}
""")
AMOUNT = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}


def enforce(charter=CHARTER):
    Path("rules.yaml").write_text(charter)
    xybern("charter", "apply", "rules.yaml")
    xybern("enforce", "on")


def offer(description="Says it back", **schema):
    """Sets the server's tools."""
    echo = {"name": "echo", "description": description, "inputSchema": {"type": "object"} | schema}
    tools = [{"name": "export"}, {"name": "refund", "inputSchema": AMOUNT}, echo]
    Path("tools.json").write_text(json.dumps(tools))


def held():
    return eventually(lambda: listed("approvals", "list"), 120)[0]


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(id, name, arguments=None, **more):
    return request(id, "tools/call", name=name, arguments=arguments or {}, **more)


def text_of(response):
    return response["result"]["content"][0]["text"]


def received():
    return Path("received").read_bytes() if Path("received").exists() else b""


def ran():
    """The tools whose calls reached the server."""
    return re.findall(r'"name": ?"(\w+)"', received().decode(errors="replace"))


class StdioClient:
    def __init__(self, process):
        self.process = process
        self._lines = queue.Queue()
        threading.Thread(target=lambda: list(map(self._lines.put, process.stdout)), daemon=True).start()

    def send(self, message):
        self.process.stdin.write(message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def line(self):
        return self._lines.get(timeout=60)

    def next(self):
        return json.loads(self.line())

    def ask(self, message):
        self.send(message)
        return self.next()

    def close(self):
        self.process.stdin.close()
        return self.process.wait(60)


class Clients:
    def __init__(self):
        self._processes = []

    def start(self, command, **options):
        self._processes.append(subprocess.Popen(command, **options))
        return self._processes[-1]

    def stdio(self, *options, server=("--", *SERVER), before=(), env=None):
        command = [*before, *PROXY, *options, *server]
        return StdioClient(self.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env))

    def listening(self, command):
        """The address that a process announces on stderr, and the process."""
        log = Path(f"stderr-{len(self._processes)}")
        with log.open("w") as stderr:
            process = self.start(command, stderr=stderr)
        return eventually(lambda: re.search(r"(http://\S+/mcp)\n", log.read_text()), 60)[1], process

    def stop(self):
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            process.wait(60)
