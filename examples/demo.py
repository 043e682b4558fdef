"""`make demo`: one unmodified LangChain program, governed on this machine, then through a server, then in an outage."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

EXAMPLE = Path(__file__).parent / "incident"
DATA = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent / ".demo").absolute()
XYBERN = [sys.executable, "-m", "xybern"]
TIMEOUT = 20  # seconds that a person at the terminal has to answer


class Machine:
    """Stands for one computer: a XYBERN_HOME of its own, and none of the user's settings."""

    def __init__(self, name: str, folder: Path) -> None:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("XYBERN_")}
        quiet = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}
        self.options = {"env": inherited | quiet | {"XYBERN_HOME": str(DATA / name)}, "cwd": folder, "text": True}

    def start(self, *words: str, shown: str | None = None, **variables: str) -> subprocess.Popen[str]:
        print(
            "\n$",
            *(f"{key}={value}" for key, value in variables.items()),
            "xybern",
            shown or " ".join(words),
            flush=True,
        )
        return subprocess.Popen([*XYBERN, *words], **self.options | {"env": self.options["env"] | variables})

    def run(self, *words: str, shown: str | None = None, **variables: str) -> None:
        succeed(self.start(*words, shown=shown, **variables))

    def ask(self, *words: str, **variables: str) -> str:
        options = self.options | {"env": self.options["env"] | variables}
        return subprocess.run([*XYBERN, *words], stdout=subprocess.PIPE, check=True, **options).stdout.strip()


def succeed(process: subprocess.Popen[str]) -> None:
    if process.wait() != 0:
        sys.exit(f"That command failed, with exit code {process.returncode}.")


def chapter(title: str, text: str) -> None:
    print(f"\n\n== {title}\n{text}", flush=True)


def run_and_approve(machine: Machine, approver: Machine, timeout: float) -> None:
    program = machine.start("run", "--enforce", "python", "app.py")
    held_since = None
    while program.poll() is None:
        time.sleep(0.1)
        pending = [json.loads(line) for line in approver.ask("approvals", "list", "--json").splitlines()]
        held_since = held_since or (time.monotonic() if pending else None)
        if pending and time.monotonic() - held_since >= timeout:
            print("\ndemo    The demo itself now approves this, with the command that a person would use:", flush=True)
            approver.start("approvals", "approve", pending[0]["id"]).wait()
    succeed(program)


@contextmanager
def serving(machine: Machine) -> Iterator[str]:
    print("\n$ xybern serve", flush=True)
    command = [*XYBERN, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **machine.options) as server:
        try:
            for line in server.stdout:
                print(line, end="", flush=True)
                if address := re.search(r"http://127\.0\.0\.1:\d+", line):
                    yield address[0]
                    return
            sys.exit("The server did not start.")
        finally:
            server.terminate()


def main() -> None:
    for name in ("host", "laptop", "accounts"):
        shutil.rmtree(DATA / name, ignore_errors=True)
    elsewhere = DATA / "laptop" / "project"  # with no charter.yaml: there, the rules come from the server
    elsewhere.mkdir(parents=True)
    shutil.copy(EXAMPLE / "app.py", elsewhere)
    host, laptop = Machine("host", EXAMPLE), Machine("laptop", elsewhere)

    at_terminal = sys.stdin.isatty() and sys.stderr.isatty()
    chapter(
        "1. No account, no server",
        "examples/incident/app.py never mentions Xybern. Its rules are in charter.yaml beside it."
        + (f"\nOne call will be held for you. If you do not answer in {TIMEOUT} s, the demo does." * at_terminal),
    )
    run_and_approve(host, approver=host, timeout=TIMEOUT * at_terminal)
    host.run("log")

    chapter(
        "2. The same program, decided by a server", "A second machine logs in, and each action is a signed request."
    )
    host.run("charter", "apply")
    key = host.ask("keys", "create", "--role", "agent", "--name", "laptop")
    with serving(host) as url:
        laptop.run("login", "--url", url, "--api-key", key, shown=f"login --url {url} --api-key xb_...")
        run_and_approve(laptop, approver=host, timeout=0)

    chapter("3. The server is down", "Enforcing fails closed: nothing can decide, so nothing runs.")
    laptop.run("run", "--enforce", "python", "app.py", XYBERN_TIMEOUT="1")
    print("\nFailing open runs only what the last known Charter allows outright. A grant's count needs the server.")
    laptop.run("run", "--enforce", "python", "app.py", XYBERN_TIMEOUT="1", XYBERN_FAIL_OPEN="true")

    chapter(
        "4. Where did that value come from?",
        "examples/payments/app.py pays an account that it looked up, then one that a stranger's e-mail gave it.",
    )
    Machine("accounts", EXAMPLE.parent / "payments").run("run", "--enforce", "python", "app.py")

    chapter("That is all", "To see these decisions in the dashboard, run this and open the link that it prints:")
    print("\n  make dashboard\n")


if __name__ == "__main__":
    main()
