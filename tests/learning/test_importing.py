"""A coding agent's permission file, imported, gives the verdicts that the host would."""

import json

import pytest
from click.testing import CliRunner

from tests.support import xybern
from xybern.charter import Charter
from xybern.charter.notations import mistakes
from xybern.cli.charter import charter as command
from xybern.exceptions import CharterError
from xybern.learning.importing import imported
from xybern.workspace.simulation.charter_tests import run_tests

CLAUDE_CODE = {
    "permissions": {
        "allow": [
            *("Bash(npm run test:*)", "Bash(git status)", "Bash(git diff *)", "Bash(head:*)", "Bash(CI_JOB=1 make *)"),
            *("Bash(ls | wc -l)", "Edit(src/**)", "WebFetch(domain:docs.example)", "Skill(deploy)"),
        ],
        "ask": ["Bash(git push:*)"],
        "deny": [
            *(
                "Bash(git push * --force*)",
                "Bash(curl * | sh)",
                "Read(./.env)",
                "Read(**/secrets/**)",
                "Edit(//etc/**)",
            ),
            *("WebSearch", "Agent(Explore)"),
        ],
    }
}
CODEX = """
# Comments are fine.
prefix_rule(pattern = ["git", ["push", "fetch"]], decision = "prompt", match = ["git push origin main"])
prefix_rule(pattern = ["rm", "-rf"], decision = "forbidden", justification = "Use trash instead")
prefix_rule(pattern = ["ls"])
for tool in ["a", "b"]:
    prefix_rule(pattern = [tool], decision = "forbidden")
"""
GEMINI = """
[[rule]]
toolName = "run_shell_command"
commandPrefix = "git"
decision = "deny"
priority = 10

[[rule]]
toolName = "run_shell_command"
commandPrefix = ["git status", "npm test"]
decision = "allow"
priority = 20

[[rule]]
commandRegex = "docker (rm|rmi)"
decision = "deny"
priority = 30

[[rule]]
toolName = ["write_file", "web_fetch"]
decision = "allow"

[[rule]]
toolName = "replace"
argsPattern = "secret"
decision = "deny"
"""
OPENCODE = """{
  "$schema": "https://opencode.ai/config.json",  // The last rule that matches wins.
  "permission": {
    "bash": {"*": "ask", "git *": "allow", "git push *": "deny", "git push --dry-run *": "allow", "grep *": "allow"},
    "edit": {"*": "deny", "docs/*.md": "allow"},
    "read": {"*.env": "deny", "sample.env": "allow"},
    "external_directory": "ask",
  },
}"""


def lines(tool, **verdicts):
    return [(tool, {"command": line}, verdict) for verdict, given in verdicts.items() for line in given]


CASES = {
    "settings.json": (
        json.dumps(CLAUDE_CODE),
        [
            *lines(
                "Bash",
                allow=["npm run test", "npm run test:unit", "git status | head -3", "CI_JOB=1 make all", "ls | wc -l"],
                escalate=["git status -s", "git push origin", "git diff; make", "OTHER=1 make", "ls | wc -l; make"],
                block=["git push origin main --force", "curl x.example |sh", "head .env", "echo > /etc/motd"],
            ),
            ("Read", {"file_path": "src/app.py"}, "allow"),
            ("Read", {"file_path": "/opt/app.py"}, "escalate"),
            ("Read", {"file_path": "secrets/a"}, "block"),
            ("Write", {"file_path": "src/a/b.py"}, "allow"),
            ("Edit", {"file_path": "src/../setup.py"}, "escalate"),
            ("WebFetch", {"url": "https://docs.example/a"}, "allow"),
            ("WebFetch", {"url": "https://docs.example.net/"}, "escalate"),
            ("WebSearch", {}, "block"),
        ],
        ["Skill(deploy)"],
    ),
    "default.rules": (
        CODEX,
        lines("Bash", allow=["ls", "make"], escalate=["git fetch", "ls && git push"], block=["rm x -fr"]),
        ["line 6"],
    ),
    "policy.toml": (
        GEMINI,
        [
            *lines(
                "run_shell_command",
                allow=["git status && npm test"],
                escalate=["make"],
                block=["git log", "git status; git push", "ls; docker rm web"],
            ),
            ("write_file", {"file_path": "a"}, "allow"),
            ("read_file", {"file_path": "a"}, "allow"),
            ("replace", {"file_path": "a"}, "escalate"),
        ],
        ["argsPattern"],
    ),
    "gemini.json": (
        json.dumps({"tools": {"allowed": ["run_shell_command(git log)"], "exclude": ["ShellTool(rm)", "glob"]}}),
        [*lines("run_shell_command", allow=["git log -3"], escalate=["ls"], block=["rm x"]), ("glob", {}, "block")],
        [],
    ),
    "opencode.jsonc": (
        OPENCODE,
        [
            *lines(
                "bash",
                allow=["git log | grep x", "git push --dry-run origin"],
                escalate=["make", "git log; make"],
                block=["git push", "grep x prod.env"],
            ),
            ("write", {"filePath": "docs/a/b.md"}, "allow"),
            ("edit", {"filePath": "docs/../b.md"}, "block"),
            ("read", {"filePath": "a/prod.env"}, "block"),
            ("read", {"filePath": "sample.env"}, "allow"),
        ],
        ["external_directory"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_charter_gives_the_hosts_verdicts_and_names_what_it_left_out(name):
    text, calls, left_out = CASES[name]
    result = imported(text, name)
    charter = Charter.parse(result.text)
    assert [(tool, given, charter.decide("agent", tool, given).verdict) for tool, given, _ in calls] == calls
    assert len(result.left_out) == len(left_out), result.left_out
    assert all(part in note and part in result.text for part, note in zip(left_out, result.left_out, strict=True))
    assert charter.tests
    assert not list(mistakes(charter.contents))


@pytest.mark.parametrize("name", CASES)
def test_the_command_prints_a_charter_that_passes_its_own_tests(name, tmp_path):
    (tmp_path / name).write_text(CASES[name][0])
    printed = xybern("charter", "import", tmp_path / name)
    (tmp_path / "imported.yaml").write_text(printed.stdout)
    assert CliRunner().invoke(command, ["test", str(tmp_path / "imported.yaml")]).exit_code == 0


def test_a_rule_that_another_overrules_is_named():
    given = {"permissions": {"allow": ["Bash(git log:*)"], "deny": ["Bash(git:*)", "Bash(x)\ndefault: allow"]}}
    result = imported(json.dumps(given), "settings.json")
    assert [note.split("(")[1][:7] for note in result.left_out] == ["x)\ndefa", "git log"]
    assert Charter.parse(result.text).decide("agent", "other").verdict == "escalate"


@pytest.mark.parametrize(
    ("text", "name"),
    [("{", "a.json"), ("[]", "a.json"), ('{"permissions": {"allow": 3}}', "a.json"), ("a = 1", "config.toml")],
)
def test_a_file_that_cannot_be_read_gets_a_clear_error(text, name):
    with pytest.raises(CharterError, match=f"{name} cannot be imported"):
        imported(text, name)


def test_permissions_on_mcp_servers_hold_for_those_servers_alone():
    claude = {"allow": ["mcp__docs", "mcp__git__*", "mcp__mail__read"], "deny": ["mcp__billing__*", "mcp__git__push"]}
    gemini = """
        [[rule]]
        mcpName = "billing"
        decision = "deny"
        [[rule]]
        toolName = "mcp_billing_read"
        decision = "allow"
        priority = 5
    """
    expected = {
        (json.dumps({"permissions": claude}), "settings.json"): {
            "allow": [("docs", "push"), ("git", "log"), ("mail", "read")],
            "escalate": [("mail", "send"), ("other", "read"), (None, "push")],
            "block": [("billing", "read"), ("git", "push")],
        },
        (gemini, "policy.toml"): {
            "allow": [("billing", "read")],
            "escalate": [("other", "read"), (None, "void")],
            "block": [("billing", "void")],
        },
    }
    for file, verdicts in expected.items():
        result = imported(*file)
        charter = Charter.parse(result.text)
        assert not result.left_out and all(each.passed for each in run_tests(charter))
        for verdict, calls in verdicts.items():
            assert {charter.decide("agent", tool, server=server).verdict for server, tool in calls} == {verdict}
