"""The commands that change a Charter say what it loosens, and can try it in shadow first."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import python, rules, xybern

pytestmark = pytest.mark.slow

STRICT = rules("rules: [{id: no-wiping, action: wipe, then: block}]")
CALLS = "import xybern.auto as a, xybern as x; a.connect(mode='observe'); x.authorize('wipe'); x.authorize('pay')"


@pytest.fixture(autouse=True)
def _applied():
    Path("strict.yaml").write_text(STRICT)
    Path("other.yaml").write_text(rules("rules: [{action: pay, then: block}]"))
    xybern("charter", "apply", "strict.yaml")


def test_apply_shows_what_it_loosens_and_asks_at_a_terminal():
    python(CALLS)
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs) as terminal:
        keyboard.write(b"n\n")
        assert os.isatty(theirs)
        refused = xybern("charter", "apply", "other.yaml", check=False, stdin=terminal)
    assert refused.returncode == 1
    assert "the rule no-wiping for wipe" in refused.stderr and "block -> allow" in refused.stderr
    assert xybern("charter", "show").stdout == STRICT


@pytest.mark.parametrize("command", [("apply", "other.yaml"), ("promote",)], ids=["apply", "promote"])
def test_a_yes_does_not_undo_a_version_that_was_applied_during_the_question(command):
    xybern("charter", "apply", "other.yaml", "--shadow")
    Path("urgent.yaml").write_text(rules("rules: [{then: block}]"))
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs) as terminal:
        program = [sys.executable, "-m", "xybern", "charter", *command]
        with subprocess.Popen(program, stdin=terminal, stderr=subprocess.PIPE, text=True) as asking:
            assert any("may loosen" in line for line in asking.stderr)
            xybern("charter", "apply", "urgent.yaml", "--yes")
            keyboard.write(b"y\n")
            assert "Another version" in asking.stderr.read()
    assert xybern("charter", "show").stdout == Path("urgent.yaml").read_text()


def test_replay_fails_on_what_it_is_told_to():
    python(CALLS)
    Path("tighter.yaml").write_text(rules("rules: [{then: block}]"))
    asked = [("other.yaml", "loosened"), ("tighter.yaml", "loosened"), ("tighter.yaml", "changed")]
    codes = [xybern("charter", "replay", file, "--fail-on", on, check=False).returncode for file, on in asked]
    assert codes == [1, 0, 1]


def test_a_shadow_charter_is_compared_and_promoted():
    xybern("charter", "apply", "other.yaml", "--shadow")
    python(CALLS)
    assert "2 would change" in xybern("charter", "shadow").stdout
    assert xybern("charter", "show").stdout == STRICT
    xybern("charter", "promote", "--yes")
    assert xybern("charter", "show").stdout == Path("other.yaml").read_text()
    assert "no shadow Charter" in xybern("charter", "promote", check=False).stderr


def test_explain_takes_a_user_and_a_time():
    Path("hr.yaml").write_text(
        rules("rules: [{unless: {user: ana, user.roles: hr, time: {during: Mon}}, then: block}]")
    )
    asking = "charter", "explain", "pay", "--charter", "hr.yaml", "--user", "ana", "--attributes", '{"roles": "hr"}'
    verdicts = [xybern(*asking, "--at", at).stdout.partition(":")[0] for at in ("2027-03-01", "2027-03-02")]
    assert verdicts == ["allow", "block"]
