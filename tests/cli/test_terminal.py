import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import rules, script


@pytest.mark.parametrize(("typed", "expected"), [("maybe\ny\n", b"isolated"), ("n not now\n", b"not now")])
def test_a_held_action_is_answered_at_the_terminal(typed, expected):
    Path("charter.yaml").write_text(rules("rules: [{action: isolate, then: escalate}]"))
    script("import xybern; xybern.authorize('isolate', {'host': 'db\\x1b[2J'}); print('isolated')")
    ours, theirs = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
    command = [sys.executable, "-c", login, "-m", "xybern", "run", "--enforce", "app.py"]
    shown = b""
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs):
        os.write(ours, b"y\n")  # typed too early to count
        while b"Approve?" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, typed.encode())
        while expected not in shown.partition(b"Rejected" if b"not" in expected else b"Approved")[2]:
            shown += os.read(ours, 4096)
    assert b"\x1b" not in shown
    assert (b"isolated" in shown) == (expected == b"isolated")
