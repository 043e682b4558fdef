import json
import subprocess
from pathlib import Path

import pytest

from tests.bridges.proxying import enforce
from tests.support import xybern

FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "cursor": ".cursor/hooks.json",
    "gemini": ".gemini/settings.json",
}
EVENTS = {"cursor": "preToolUse", "gemini": "BeforeTool"}


def installed(path, host):
    entry = json.loads(path.read_text())["hooks"][EVENTS.get(host, "PreToolUse")][-1]
    return entry if host == "cursor" else entry["hooks"][0]


@pytest.mark.parametrize("host", FILES)
def test_installing_keeps_what_is_there_and_can_be_repeated_and_undone(host, user_folder):
    mine = {"command": "lint"} if host == "cursor" else {"matcher": "x", "hooks": [{"command": "lint"}]}
    before = {"version": 1, "theme": "é", "hooks": {EVENTS.get(host, "PreToolUse"): [mine], "Stop": []}}
    path, real = user_folder / FILES[host], Path("dotfile.json").absolute()
    real.write_text(json.dumps(before))
    real.chmod(0o640)
    path.parent.mkdir()
    path.symlink_to(real)

    xybern("hook", "install", host)
    once = path.read_text()
    assert "lint" in once and once.count(f"xybern hook {host}") == 2
    assert "already" in xybern("hook", "install", host).stdout and path.read_text() == once
    xybern("hook", "install", host, "--remove")
    assert json.loads(path.read_text()) == before
    assert path.is_symlink() and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("host", FILES)
def test_the_installed_command_enforces_the_ready_made_charter_within_its_timeout(host):
    enforce(xybern("hook", "charter").stdout)
    xybern("hook", "install", host, "--project")
    hook = installed(Path(FILES[host]), host)
    Path("xybern.py").write_text("")  # a project's own module must not stand in for ours

    def code(line, command=hook["command"]):
        event = json.dumps({"session_id": "s", "tool_name": "Bash", "tool_input": {"command": line}})
        return subprocess.run(command, shell=True, input=event, text=True, capture_output=True).returncode

    assert (code("ls"), code("cat ~/.ssh/id_rsa"), code("ls", "/uninstalled" + hook["command"])) == (0, 2, 2)
    deadline = int(hook["command"].split("--deadline")[1].split()[0])
    assert deadline < hook["timeout"] / (1000 if host == "gemini" else 1)


@pytest.mark.parametrize("text", ["{ // mine\n}", "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": {}}}'])
def test_settings_that_cannot_be_merged_are_left_alone(text, user_folder):
    path = user_folder / FILES["claude-code"]
    path.parent.mkdir()
    path.write_text(text)
    done = xybern("hook", "install", "claude-code", check=False)
    assert done.returncode == 2 and str(path) in done.stderr and path.read_text() == text


def test_removing_what_was_never_installed_writes_nothing(user_folder):
    xybern("hook", "install", "codex", "--remove")
    assert list(user_folder.iterdir()) == []
