import json
import subprocess
import sys
from pathlib import Path

import pytest

import xybern as sdk
from tests.support import listed, rules, script, xybern

pytestmark = pytest.mark.slow

FIELDS = {
    *("id", "time", "kind", "agent", "action", "target", "arguments", "arguments_sha256", "verdict", "enforced"),
    *("rule", "reason", "session", "chain", "step", "on_behalf_of", "user", "outcome"),
}
HOLD = rules("rules: [{action: isolate, then: escalate}]")


def test_version_and_help():
    assert xybern("--version").stdout == f"xybern {sdk.__version__}\n"
    assert "xybern run python app.py" in xybern("--help").stdout


def test_log_filters_limits_and_always_has_every_field(govern):
    govern(rules("rules: [{action: pay, then: block}]"), mode="observe")
    for n in range(1500):
        sdk.authorize("pay" if n % 500 == 0 else "read", {"n": n}, agent="Odd Bot" if n % 2 else "even")

    def numbers(*arguments):
        return [decision["arguments"]["n"] for decision in listed("log", *arguments)]

    assert numbers("--since", "1h") == list(range(1500))
    assert numbers("--limit", 1100) == list(range(400, 1500))
    assert numbers("--verdict", "block") == numbers("--action", "PAY") == [0, 500, 1000]
    assert numbers("--agent", "odd_bot", "--limit", 2) == [1497, 1499]
    assert numbers("--since", "2999-01-01") == []
    [last] = listed("log", "--limit", 1)
    assert set(last) >= FIELDS
    assert numbers("--chain", last["chain"]) == [1499]
    assert xybern("log", "--since", "whenever", check=False).returncode == 2


def test_log_follows(govern):
    govern()
    sdk.authorize("before")
    with subprocess.Popen([sys.executable, "-m", "xybern", "log", "--follow", "--json"], stdout=-1) as following:
        try:
            assert json.loads(following.stdout.readline())["action"] == "before"
            sdk.authorize("after")
            assert json.loads(following.stdout.readline())["action"] == "after"
        finally:
            following.kill()


@pytest.mark.parametrize("command", [["log"], ["log", "--json"], ["approvals", "list"], ["agents"]])
@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_text_from_a_model_stays_text_on_any_terminal(govern, command, encoding):
    hostile = "é[red]\x1b[2J\u202e\x7f"
    govern(HOLD)
    with pytest.raises(sdk.PolicyEscalated):
        sdk.authorize("isolate", {"host": hostile}, agent=hostile)
    shown = xybern(*command, env={"PYTHONIOENCODING": encoding}).stdout
    assert "[red]" in shown
    assert not {"\x1b", "\u202e"} & set(shown)


def test_approving_and_rejecting(govern):
    govern(HOLD)
    for host in ("db", "web"):
        with pytest.raises(sdk.PolicyEscalated):
            sdk.authorize("isolate", {"host": host})
    first, second = listed("approvals", "list")
    assert {"id", "agent", "action", "arguments", "reason"} <= set(first)
    xybern("approvals", "approve", first["id"], "--reason", "Checked")
    xybern("approvals", "reject", second["id"])
    assert "Checked" in sdk.authorize("isolate", {"host": "db"}).reason
    for id, cause in [(second["id"], "Rejected by"), ("esc_none", "no escalation")]:
        late = xybern("approvals", "approve", id, check=False)
        assert (late.returncode, cause in late.stderr) == (1, True)


def test_a_charter_from_init_to_rollback():
    xybern("charter", "init")
    assert xybern("charter", "init", check=False).returncode == 2
    assert "is valid" in xybern("charter", "check").stdout
    assert "0 failed" in xybern("charter", "test").stdout
    xybern("charter", "apply")

    script(rules("rules: [{id: big, action: pay, when: {args.amount: {gt: 10}}, then: block}]"), "second.yaml")
    xybern("charter", "apply", "second.yaml", "--note", "Tighter")
    assert xybern("charter", "explain", "pay", "amount=11").stdout.startswith("block")
    assert xybern("charter", "explain", "pay", '{"amount": 9}').stdout.startswith("allow")

    script(rules("tests: [{action: pay, args: {}, expect: block}]"), "failing.yaml")
    script(rules("rulez: []"), "bad.yaml")
    failed = xybern("charter", "test", "failing.yaml", check=False)
    assert (failed.returncode, "failing.yaml:3" in failed.stdout) == (1, True)
    codes = [
        xybern("charter", *words, check=False).returncode
        for words in (("check", "bad.yaml"), ("apply", "bad.yaml"), ("apply", "failing.yaml"))
    ]
    assert codes == [1, 2, 1]

    xybern("charter", "rollback")
    assert [version["note"] for version in listed("charter", "history")] == [
        None,
        "Tighter",
        "Rolled back to version 1",
    ]
    assert xybern("charter", "show").stdout == Path("charter.yaml").read_text()


def test_enforce_kill_revoke_and_status():
    script(rules(""), "charter.yaml")
    program = script("import xybern; xybern.authorize('pay')")
    xybern("enforce", "on")
    assert listed("status")[0]["mode"] == "enforce"
    xybern("revoke", "app")
    assert xybern("run", program, check=False).returncode == 3
    assert "(revoked)" in xybern("agents").stdout
    xybern("restore", "app")
    xybern("run", program)
    xybern("kill", "some-session")
    xybern("enforce", "off")
    assert "observe" in xybern("status").stdout


def test_a_dry_run_shows_agents_and_runs_no_tool():
    script("import xybern; xybern.protected('pay')(lambda amount: open('paid', 'w'))(1)")
    found = [json.loads(line) for line in xybern("agents", "--json", "python", "app.py").stdout.splitlines()]
    assert [(agent["name"], agent["tools"][0]["name"]) for agent in found] == [("app", "pay")]
    assert not Path("paid").exists()
    assert listed("agents") == []


def test_doctor_proves_the_installed_frameworks():
    checks = [check for check in listed("doctor") if check["subject"].startswith("lang")]
    assert sum("canary tool was refused" in check["detail"] for check in checks) == 2
