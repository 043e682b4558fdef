"""Our background work and files change nothing for green threads, forks, or a loop that forbids blocking."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import listed, python, rules
from xybern.model.admin import LogQuery

pytestmark = pytest.mark.slow

CHARTER = rules("""
    rules:
      - {action: ask, then: escalate}
      - {action: read, unless: {args.path: {under: /srv}}, then: block}
    budgets: [{action: pay, max: 60}]
""")
PATCHES = {
    "gevent": "from gevent import monkey; monkey.patch_all()",
    "eventlet": "import warnings; warnings.simplefilter('ignore'); import eventlet; eventlet.monkey_patch()",
}
CONNECT = """
import time, xybern
xybern.auto.connect(mode="enforce", escalation_wait=50)
xybern.authorize("look")
xybern.flush()
"""
GREEN_WORK = """
import subprocess, sys, threading
ran = []

def work():
    for _ in range(20):
        for name in "look", "pay":
            try:
                xybern.protected(name)(lambda: ran.append(name))()
            except xybern.PolicyBlocked as refusal:
                assert type(refusal) is xybern.PolicyBlocked, refusal
        time.sleep(0.02)

def approve():
    while subprocess.run([sys.executable, "approve.py"]).returncode == 3:
        time.sleep(0.05)

ask = xybern.protected("ask")(lambda: ran.append("ask"))
threads = [threading.Thread(target=job) for job in [ask, approve, *[work] * 4]]
for thread in threads: thread.start()
for thread in threads: thread.join()
print(*map(ran.count, ["look", "pay", "ask"]), xybern.flush(timeout=50))
"""
APPROVE = """
import os, sys
from xybern import config
from xybern.runtime import backends
os.environ.update({"XYBERN_API_KEY": key} if (key := os.environ.get("ADMIN_KEY")) else {})
admin_api = backends.open_admin_api(config.resolve({}))
sys.exit(0 if [admin_api.answer(held.id, True, None) for held in admin_api.pending()] else 3)
"""


@pytest.fixture(params=["embedded", "server"])
def workspace(request):
    """The variables that a program needs, and a way to count what is on record."""
    if request.param == "embedded":
        Path("charter.yaml").write_text(CHARTER)
        return {}, lambda: Counter(decision["action"] for decision in listed("log"))
    team = request.getfixturevalue("servers").Team(request.getfixturevalue("sqlite_servers"))
    team.admin_api.apply_charter(CHARTER, None)
    return team.env() | {"ADMIN_KEY": team.admin_key}, lambda: Counter(d.action for d in team.admin_api.log(LogQuery()))


@pytest.mark.parametrize("patched", ["before", "after"])
@pytest.mark.parametrize("library", PATCHES)
def test_green_threads_are_governed_and_recorded(workspace, home, library, patched):
    env, recorded = workspace
    Path("approve.py").write_text(APPROVE)
    steps = [PATCHES[library], CONNECT][:: 1 if patched == "before" else -1]
    done = python("\n".join([*steps, GREEN_WORK]), env=env)
    assert done.stdout == "80 60 1 True\n"
    assert not re.search("Traceback|greenlet|warning:", done.stderr), done.stderr
    assert not list(home.glob("journal/*/*.jsonl"))
    assert recorded() == {"look": 81, "pay": 80, "ask": 2}


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_loop_that_forbids_blocking_calls_is_governed_and_recorded(workspace, mode):
    env, recorded = workspace
    source = """
        import asyncio, sys, xybern
        from blockbuster import BlockingError, blockbuster_ctx

        xybern.auto.connect(mode=sys.argv[1])

        async def tool(path):
            print(path)

        async def main():
            for name, path in ("look", "./a"), ("pay", "~/b/*"), ("read", "/srv/../srv/c"), ("read", "d"):
                try:
                    await xybern.protected(name)(tool)(path)
                except xybern.PolicyBlocked as refusal:
                    print(type(refusal).__name__)
                await asyncio.sleep(0.1)
            xybern.authorize("pay")
            try:
                open(__file__).read()
            except BlockingError:
                print("the program's own call is still caught")

        with blockbuster_ctx():
            asyncio.run(main())
    """
    done = python(source, mode, env=env)
    last = "PolicyBlocked" if mode == "enforce" else "d"
    assert done.stdout.splitlines() == ["./a", "~/b/*", "/srv/../srv/c", last, "the program's own call is still caught"]
    assert "warning" not in done.stderr
    assert recorded() == {"look": 1, "pay": 2, "read": 2}


def test_a_fork_does_not_wait_for_a_locked_database(govern, home):
    govern.log()
    source = """
        import os, threading, xybern
        from xybern.util import forks
        from xybern.workspace.storage import store

        forks._LONGEST_WAIT = store.TIMEOUT = 10_000
        from xybern.workspace.storage import sqlite

        waiting, try_once = threading.Event(), sqlite._Writer.run_if_free
        sqlite._Writer.run_if_free = lambda *given: try_once(*given) or waiting.set()
        xybern.authorize("look")
        waiting.wait()
        if not os.fork():
            os._exit(0)
        print(os.wait()[1], flush=True)
        os._exit(0)
    """
    with closing(sqlite3.connect(home / "workspace.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        done = python(source)
    assert done.stdout == "0\n"


@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_fork_waits_for_whatever_our_threads_import(workspace, mode):
    """A child that inherited half an import would hang on that module's lock."""
    source = """
        import os, sys, time, xybern
        from xybern.util import background, forks

        def note(event, details):
            if event == "import" and background.current() not in (None, *forks._delaying):
                print(details[0])

        sys.addaudithook(note)
        os.register_at_fork = lambda real=os.register_at_fork, **hooks: (
            print("a fork hook", hooks) if background.current() and "before" in hooks else real(**hooks)
        )
        xybern.auto.connect(mode=sys.argv[1])
        time.sleep(0.5)  # so that they are the first to need most things
        for n in range(400):
            xybern.authorize("look", {"n": n, "token": "sk-" + "a1" * 20})
        xybern.flush()
    """
    assert python(source, mode, env=workspace[0]).stdout == ""


@pytest.mark.parametrize("library", PATCHES)
def test_our_threads_import_nothing_among_green_threads(workspace, library):
    """The program's thread would fail if it met one of ours at a module's lock, which is green too."""
    source = """
import sys, time, xybern
from xybern.util import background
sys.addaudithook(lambda event, details: event == "import" and background.current() and print(details[0]))
xybern.auto.connect(mode="enforce")
time.sleep(0.3)  # so that they are the first to need most things
xybern.authorize("look")
xybern.flush()
"""
    assert python(PATCHES[library] + source, env=workspace[0]).stdout.split() == []
