import json
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.bridges.proxying import enforce
from tests.support import ALLOW_ALL, listed, rules, xybern
from xybern.bridges.coding_agents.hosts import HOSTS
from xybern.bridges.coding_agents.install import command_for, install, ready_made, remove
from xybern.exceptions import ConfigError

pytestmark = pytest.mark.slow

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
    assert "lint" in once and once.count(f"xybern hook {host}") == len(json.loads(ready_made(f"{host}.json"))["hooks"])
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


NO_CURL = rules("rules: [{action: '*', when: {args.command: {command: [curl]}}, then: block, reason: No downloads}]")


def gemini_runs(line, variables=(), command=None):
    """Run the installed command as Gemini does, with no `XYBERN_` variables but these."""
    command = command or installed(Path(FILES["gemini"]), "gemini")["command"]
    event = {"session_id": "s", "hook_event_name": "BeforeTool", "tool_name": "run_shell_command"}
    env = {name: value for name, value in os.environ.items() if not name.startswith("XYBERN_")} | dict(variables)
    text = json.dumps(event | {"tool_input": {"command": line}})
    return subprocess.run(command, shell=True, input=text, text=True, capture_output=True, env=env)


def test_no_variable_loosens_an_installed_hook():
    enforce(NO_CURL)
    xybern("hook", "install", "gemini", "--project")
    Path("open.yaml").write_text(ALLOW_ALL)
    Path("xybern.py").write_text("")
    for variables in (
        {},
        {"XYBERN_MODE": "observe"},
        {"XYBERN_HOME": os.path.abspath("empty")},
        {"XYBERN_CHARTER": "open.yaml", "XYBERN_MODE": "enforce"},
        {"XYBERN_SKIP": "*", "XYBERN_AGENTS": "nobody"},
        {"PYTHONPATH": "."},
    ):
        assert "No downloads" in gemini_runs("curl x", variables).stderr, variables


def test_a_variable_can_shorten_an_installed_hooks_hold():
    enforce(NO_CURL.replace("block", "escalate"))
    xybern("hook", "install", "gemini", "--project")
    assert "Ask the user to approve it" in gemini_runs("curl x", {"XYBERN_ESCALATION_WAIT": "0"}).stderr
    assert gemini_runs("ls", {"XYBERN_ESCALATION_WAIT": "soon"}).returncode == 0


def test_variables_can_switch_enforcement_on_but_cannot_divert_an_observing_hook():
    xybern("hook", "install", "gemini", "--project")
    Path("rules.yaml").write_text(NO_CURL)
    assert gemini_runs("curl x", {"XYBERN_HOME": os.path.abspath("empty")}).returncode == 0
    assert len(listed("log")) == 1
    assert "No downloads" in gemini_runs("curl x", {"XYBERN_MODE": "enforce", "XYBERN_CHARTER": "rules.yaml"}).stderr


def test_a_hook_keeps_the_server_that_it_was_installed_with(team):
    team.admin_api.apply_charter(NO_CURL, None)
    team.admin_api.set_mode("enforce")
    env = team.env()
    xybern("hook", "install", "gemini", "--project", env=env)
    assert "No downloads" in gemini_runs("curl x").stderr
    assert env["XYBERN_API_KEY"] not in Path(FILES["gemini"]).read_text()


@pytest.mark.parametrize("host", FILES)
def test_a_hook_that_dies_in_silence_refuses_in_words(host):
    xybern("hook", "install", host, "--project")
    command = installed(Path(FILES[host]), host)["command"].replace(shlex.quote(sys.executable), "false")
    done = gemini_runs("ls", command=command)
    assert done.returncode == 2 and "Xybern" in done.stderr


def test_geminis_moved_home_is_followed():
    xybern("hook", "install", "gemini", env={"GEMINI_CLI_HOME": os.path.abspath("moved")})
    assert "xybern hook gemini" in Path("moved", FILES["gemini"]).read_text()


def test_a_command_for_windows_suits_the_hosts_shell_and_keeps_its_guard():
    paths = r"C:\Program Files\python.exe", r"C:\Users\o'neil\.xybern"
    bash = shlex.split(command_for(HOSTS["claude-code"], "xybern hook claude-code || exit 2", *paths, windows=True))
    assert [bash[0], *bash[-4:]] == ["C:/Program Files/python.exe", "C:/Users/o'neil/.xybern", "||", "exit", "2"]
    powershell = command_for(HOSTS["gemini"], "xybern hook gemini || exit 2", *paths, windows=True)
    assert powershell.startswith("& 'C:/Program Files/python.exe' ") and powershell.endswith("exit 2 }")
    assert "--home 'C:/Users/o''neil/.xybern'; if" in powershell


def doctors_findings(host, **env):
    done = xybern("doctor", "--json", env=env | {"XYBERN_FRAMEWORKS": "crewai"}, check=False)
    return [
        (check["state"], check["detail"])
        for check in map(json.loads, done.stdout.splitlines())
        if check["subject"] == f"{host} hook"
    ]


def test_a_project_that_switches_hooks_off_is_a_gap_until_the_hook_is_managed():
    managed = Path("system/settings.json").absolute()
    env = {"GEMINI_CLI_SYSTEM_SETTINGS_PATH": str(managed)}
    xybern("hook", "install", "gemini")
    Path(".gemini").mkdir()
    Path(FILES["gemini"]).write_text('{"hooksConfig": {"enabled": false}}')
    assert [
        "hooksConfig.enabled" in detail for state, detail in doctors_findings("gemini", **env) if state == "gap"
    ] == [True]
    xybern("hook", "install", "gemini", "--managed", env=env)
    assert json.loads(managed.read_text())["hooksConfig"] == {"enabled": True} and managed.stat().st_mode & 0o004
    assert {state for state, _ in doctors_findings("gemini", **env)} == {"ok", "note"}


def test_a_hook_that_codex_does_not_trust_is_a_gap():
    xybern("hook", "install", "codex")
    assert ("gap", "Codex skips the hook until you trust it: run /hooks there") in doctors_findings("codex")


def test_status_warns_of_a_hook_from_an_earlier_release(user_folder):
    path = user_folder / FILES["claude-code"]
    xybern("hook", "install", "claude-code")
    assert xybern("status").stderr == ""
    path.write_text(json.dumps({"hooks": {"PreToolUse": json.loads(path.read_text())["hooks"]["PreToolUse"]}}))
    assert "no hook for UserPromptSubmit, PostToolUse" in xybern("status").stderr


@pytest.mark.parametrize("text", ["", "# Ours\nx = 1", "[features] # Ours\napps = false\n[other]\nhooks = 1\n"])
def test_a_managed_codex_hook_is_required_and_other_requirements_stay(text):
    requirements, before = Path("requirements.toml"), tomllib.loads(text)
    requirements.write_text(text)
    assert install(HOSTS["codex"], Path("hooks.json"), "~/.xybern", managed=True)
    after = requirements.read_text()
    assert tomllib.loads(after) == before | {"features": before.get("features", {}) | {"hooks": True}}
    assert after.count("# Ours") == text.count("# Ours")
    assert not install(HOSTS["codex"], Path("hooks.json"), "~/.xybern", managed=True)


@pytest.mark.parametrize(
    "text", ["[features]\nhooks = false", "features = 1", "features = {apps = true}", "[", "x='''\n[features]\n'''"]
)
def test_requirements_that_cannot_be_merged_are_left_alone(text):
    Path("requirements.toml").write_text(text)
    with pytest.raises(ConfigError, match="left as it is"):
        install(HOSTS["codex"], Path("hooks.json"), "~/.xybern", managed=True)
    assert Path("requirements.toml").read_text() == text and not Path("hooks.json").exists()


def test_opencodes_plugin_is_written_once_and_no_other_file_is_touched():
    path, home = Path("plugins/xybern.js"), 'a "home" \\1'
    assert install(HOSTS["opencode"], path, home) and not install(HOSTS["opencode"], path, home)
    assert json.dumps(["--home", home])[1:] in path.read_text()
    assert remove(path) and not path.exists()
    path.write_text("// mine")
    with pytest.raises(ConfigError, match="left as it is"):
        install(HOSTS["opencode"], path, home)
    assert not remove(path) and path.read_text() == "// mine"


def test_a_kept_charter_is_the_same_file_in_every_project(monkeypatch):
    Path("rules.yaml").write_text(NO_CURL)
    xybern("hook", "install", "gemini", "--project", env={"XYBERN_CHARTER": "rules.yaml", "XYBERN_MODE": "enforce"})
    command = installed(Path(FILES["gemini"]), "gemini")["command"]
    Path("other").mkdir()
    monkeypatch.chdir("other")
    Path("rules.yaml").write_text(ALLOW_ALL)
    assert "No downloads" in gemini_runs("curl x", command=command).stderr


def test_a_bad_variable_installs_nothing(user_folder):
    done = xybern("hook", "install", "codex", env={"XYBERN_MODE": "strict"}, check=False)
    assert "XYBERN_MODE" in done.stderr and not (user_folder / FILES["codex"]).exists()
