import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def test_the_demo_needs_no_input_and_leaves_the_users_home_alone(home):
    command = [sys.executable, ROOT / "examples" / "demo.py", "data"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=250)
    assert done.returncode == 0, done.stderr
    ran = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("app ")]
    assert ran == [*["read", "blocked", "isolated"] * 2, "read", "paid"]  # embedded, served, open, and payments
    assert "paid 400 to DE89370400440532013000" in done.stdout
    assert "“GB29NWBK60161331926819” appears only in the text that read_email returned in step 1." in done.stdout
    assert "The demo itself now approves" in done.stdout
    assert not home.exists()
