"""Homes that are full, cannot be written, or do not exist."""

import json
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import python, rules, script, xybern

pytestmark = pytest.mark.slow

resource = pytest.importorskip("resource")

JOB = "import xybern; xybern.auto.connect(); xybern.authorize('wipe'); print('ran')"
EVENT = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": ".", "tool_name": "wipe", "tool_input": {}}


def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))


@pytest.fixture
def applied():
    xybern("charter", "apply", script(rules("rules: [{action: wipe, then: block}]"), "rules.yaml"))


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.mark.parametrize("switch", ["off", "on"])
def test_a_full_disk_stops_only_what_enforces(applied, switch):
    xybern("enforce", switch)
    full = {"check": False, "preexec_fn": fill_disk}
    ran = [
        python(JOB, **full).stdout == "ran\n",
        xybern("run", "app.py", **full).stdout == "ran\n",
        xybern("hook", "claude-code", input=json.dumps(EVENT), **full).returncode == 0,
    ]
    assert ran == [switch == "off"] * 3


@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_a_mode_that_is_only_in_the_databases_log_counts(applied, home, mode):
    xybern("enforce", "on" if mode == "observe" else "off")
    python(f"""
        import os, sqlite3
        database = sqlite3.connect({str(home / "workspace.db")!r}, isolation_level=None)
        database.execute("UPDATE workspaces SET mode = '{mode}'")
        os._exit(0)
    """)
    assert python(JOB, check=False, preexec_fn=fill_disk).stdout == ("ran\n" if mode == "observe" else "")
    with closing(sqlite3.connect(home / "workspace.db")) as database:
        assert database.execute("SELECT mode FROM workspaces").fetchall() == [(mode,)]


def test_once_there_is_room_the_program_records_and_follows_the_mode(applied):
    source = """
        import resource, subprocess, sys, time, xybern
        xybern.auto.connect()
        xybern.authorize("wipe")
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        subprocess.run([sys.executable, "-m", "xybern", "enforce", "on"], check=True)
        while not xybern.authorize("look").enforced:
            time.sleep(0.05)
        xybern.authorize("wipe")
    """
    assert "PolicyBlocked" in python(source, check=False, preexec_fn=fill_disk).stderr
    assert '"enforced":true' in xybern("log", "--json", "--action", "wipe").stdout.replace(" ", "")


def test_processes_with_an_unwritable_home_share_one_private_folder(temporary):
    taken = temporary / f"xybern-{os.getuid()}"
    taken.symlink_to(Path.cwd())  # as another user might
    homeless = {"HOME": os.devnull, "XYBERN_HOME": ""}
    python(JOB + "; import os; os._exit(0)", env=homeless)
    python(JOB, env=homeless)
    assert len(xybern("log", "--json", env=homeless).stdout.splitlines()) == 2
    [used] = set(temporary.iterdir()) - {taken}
    assert stat.S_IMODE(used.stat().st_mode) == 0o700 and os.listdir() == ["app.py"]


def test_a_user_with_no_home_at_all_gets_no_folder_named_tilde(temporary):
    nobody = "import os, pwd; del os.environ['XYBERN_HOME'], os.environ['HOME']; pwd.getpwuid = {}.__getitem__\n"
    assert python(nobody + JOB, env={"HOME": ""}).stdout == "ran\n"
    assert os.listdir() == ["app.py"]


def test_records_made_while_the_home_was_read_only_arrive_afterwards(applied, temporary, home):
    # Root may write anywhere, so the home is only said to be read-only.
    python(f"import os; os.access = lambda path, *_, **__: not str(path).startswith({str(home)!r})\n{JOB}; os._exit(0)")
    assert list(temporary.rglob("*.jsonl")) and not list(home.rglob("*.jsonl"))
    assert len(xybern("log", "--json").stdout.splitlines()) == 1


def test_with_nowhere_to_write_only_observing_runs(temporary):
    script(rules(""), "charter.yaml")
    source = f"import tempfile; tempfile.tempdir = {os.devnull!r}\n{JOB}"
    homeless = {"HOME": os.devnull, "XYBERN_HOME": ""}
    assert python(source, env=homeless).stdout == "ran\n"
    assert python(source, env=homeless | {"XYBERN_MODE": "enforce"}, check=False).stdout == ""
