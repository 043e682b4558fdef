import os
from pathlib import Path

import pytest

import xybern


@pytest.fixture
def shell(govern, home, monkeypatch):
    monkeypatch.setenv("HOME", str(home.parent))
    govern()
    os.symlink(home, "shortcut")

    def refused(**arguments):
        ran = []
        try:
            xybern.protected("shell")(lambda **_: ran.append(1))(**arguments)
        except xybern.PolicyBlocked as refusal:
            assert refusal.decision.rule == "self-protection"
        return not ran

    return refused


@pytest.mark.parametrize(
    "line",
    [
        "xybern approvals approve esc_1",
        "cd /tmp && .venv/bin/xybern  enforce off",
        "xybern people invite --role approver",
        "xybern edge allow",
        "python -m xybern charter apply mine.yaml",
        "sh -c 'xy\"\"bern restore me'",
        ["xybern", "keys", "create", "--role", "admin"],
        "echo 'default: allow' >rules.yaml",
        "sed -i s/block/allow/ ./x/../RULES.yaml",
        "sqlite3 $XYBERN_HOME/workspace.db",
        "cat ~/xybern-home/keys/workspace.key",
        "cd && rm -r xybern-home",
        "./shortcut/settings.json",
        "shortcut/settings.json",
    ],
)
def test_plain_attempts_are_refused(shell, line):
    assert shell(line=line)


def test_paths_and_commands_are_found_wherever_they_stand(shell, home):
    assert shell(edits=[{"path": home / "settings.json"}])
    assert shell(files={str(Path("rules.yaml").absolute()): "default: allow"})
    assert shell(args=["approvals", "approve", "esc_1"], command="xybern")


@pytest.mark.parametrize(
    "line",
    ["xybern log", "xybern approvals list", "cat other/rules.yaml", "ls ~/xybern-home-2", "Xybern will enforce it"],
)
def test_harmless_mentions_are_not(shell, line):
    assert not shell(line=line)
