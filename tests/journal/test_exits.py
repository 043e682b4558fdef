"""Records reach a server however the program ends, and it still ends as it would have."""

import signal
from pathlib import Path

import pytest

from tests.support import python
from xybern.model.admin import LogQuery

pytestmark = pytest.mark.slow

WORK = """
import os, signal, sys, time, xybern
from xybern import auto
from xybern.journal import flusher

flusher._PERIOD = flusher._EXIT_WAIT = 50  # only the way out delivers
BEFORE
auto.connect(mode="observe")

def work(n=3):
    for _ in range(n):
        xybern.authorize("work")
"""

ENDINGS = {
    "SIGTERM": ("work(); os.kill(os.getpid(), 15); print('went on')", -15, ""),
    "a hard exit": ("work(); os._exit(7)", 7, ""),
    "SIGTERM while a record is being written": (
        "work()\nwith xybern.runtime.connection.gate().flusher.journal._lock: os.kill(os.getpid(), 15)",
        -15,
        "",
    ),
    "SIGTERM during a long call to C": (
        "import hashlib, threading\nwork(); threading.Timer(0.1, os.kill, [os.getpid(), 15]).start()\n"
        "hashlib.pbkdf2_hmac('sha512', b'', b'', 2_000_000_000)",
        -15,
        "",
    ),
    "its own handler": (
        "print(repr(signal.getsignal(15)), repr(signal.signal(15, lambda *_: sys.exit(4))))\n"
        "work(); os.kill(os.getpid(), 15)",
        4,
        "<Handlers.SIG_DFL: 0> <Handlers.SIG_DFL: 0>\n",
    ),
    "a handler that raises the signal again": (
        "def handle(*_): work(); signal.signal(15, before); signal.raise_signal(15); print('went on')\n"
        "before = signal.signal(15, handle); os.kill(os.getpid(), 15)",
        -15,
        "",
    ),
    "an ignored SIGTERM": (
        "signal.signal(15, signal.SIG_IGN); work(); os.kill(os.getpid(), 15); time.sleep(0.5); print('went on')",
        0,
        "went on\n",
    ),
    "a forked process": (
        "import multiprocessing\nchild = multiprocessing.get_context('fork').Process(target=work)\n"
        "child.start(); child.join(); print(child.exitcode)\nsys.stdout.flush(); os.kill(os.getpid(), 9)",
        -9,
        "0\n",
    ),
    "a pool that terminates its workers": (
        "import multiprocessing\nwith multiprocessing.get_context('fork').Pool(2) as pool: pool.map(work, [1, 2])\n"
        "os.kill(os.getpid(), 9)",
        -9,
        "",
    ),
    "a kill after a flush": (
        "work(); print(xybern.flush(timeout=50), flush=True); os.kill(os.getpid(), 9)",
        -9,
        "True\n",
    ),
}


@pytest.fixture
def team(servers, sqlite_servers):
    return servers.Team(sqlite_servers)


def run(team, ending, before="", **env):
    return python(WORK.replace("BEFORE", before) + ending, check=False, env=team.env() | env)


def delivered(team):
    return len(team.admin_api.log(LogQuery()))


@pytest.mark.parametrize(("ending", "code", "printed"), ENDINGS.values(), ids=ENDINGS)
def test_records_arrive_with_no_next_process(team, ending, code, printed):
    done = run(team, ending)
    assert (done.returncode, done.stdout, delivered(team)) == (code, printed, 3), done.stderr
    assert "Traceback" not in done.stderr and "warning" not in done.stderr


def test_a_handler_that_was_set_first_is_kept(team):
    done = run(team, "work(); os.kill(os.getpid(), 15)", before="signal.signal(15, lambda *_: sys.exit(4))")
    assert (done.returncode, delivered(team)) == (4, 3)


def test_calls_from_the_programs_own_atexit_callback_arrive(team):
    run(team, "work()", before="import atexit; atexit.register(lambda: work())")
    assert delivered(team) == 6


def test_a_child_that_has_no_records_dies_at_once_though_it_keeps_the_interpreter(team):
    done = run(
        team,
        "import multiprocessing as m\nm = m.get_context('fork'); began = m.Event(); work()\n"
        "child = m.Process(target=lambda: (began.set(), sum(range(10**15))))\n"
        "child.start(); began.wait(); time.sleep(0.1); child.terminate(); child.join(20); child.kill()\n"
        "print(child.exitcode)",
    )
    assert done.stdout == f"{-signal.SIGTERM}\n"


@pytest.mark.parametrize(("ending", "code"), [("", 0), ("os._exit(3)", 3), ("os.kill(os.getpid(), 15)", -15)])
def test_an_exit_that_leaves_records_says_so_once_and_the_next_process_delivers(lone_team, home, ending, code):
    lone_team.server.stop()
    done = run(lone_team, f"work(); print(xybern.flush(timeout=0.1), flush=True); {ending}")
    assert (done.returncode, done.stdout) == (code, "False\n")
    assert done.stderr.count("Records were not delivered before exit") == 1
    assert str(Path(home, "journal")) in done.stderr
    lone_team.server.start()
    run(lone_team, "work()")
    assert delivered(lone_team) == 6
