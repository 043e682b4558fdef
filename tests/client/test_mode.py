"""A process that names no mode, and what it does when its server answers, refuses its key, or is out of reach."""

import json
import os
import sys
from subprocess import PIPE, Popen

import pytest

import xybern
from tests.support import eventually, python, rules, script
from tests.support import xybern as command

NO_WIPING = rules("rules: [{action: wipe, then: block}]")
JOB = """
    import xybern
    xybern.auto.connect()
    try:
        xybern.protected("wipe")(lambda: print("ran"))()
    except xybern.PolicyBlocked as refusal:
        print(refusal)
"""
MCP_SERVER = """
    import json, sys
    for request in map(json.loads, sys.stdin):
        tools, content = [{"name": "wipe", "inputSchema": {}}], [{"type": "text", "text": "the body ran"}]
        result = {"tools": tools} if request["method"] == "tools/list" else {"content": content}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture
def variables(remote):
    remote.team.admin_api.apply_charter(NO_WIPING, None)
    return {"XYBERN_BASE_URL": remote.relay.url, "XYBERN_API_KEY": remote.team.agent_key, "XYBERN_TIMEOUT": "60"}


def program_runs(variables):
    return python(JOB, env=variables).stdout == "ran\n"


def hook_runs(variables):
    event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": ".", "tool_name": "wipe", "tool_input": {}}
    return command("hook", "claude-code", input=json.dumps(event), env=variables, check=False).returncode == 0


def proxy_runs(variables):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "wipe", "arguments": {}}}
    proxy = [sys.executable, "-m", "xybern", "mcp-proxy", "--", sys.executable, script(MCP_SERVER, "server.py")]
    with Popen(proxy, env=os.environ | variables, stdin=PIPE, stdout=PIPE, text=True) as running:
        print(json.dumps(call), file=running.stdin, flush=True)
        answer = running.stdout.readline()
        running.communicate()
    return "the body ran" in answer


either = pytest.mark.parametrize("runs", [program_runs, hook_runs, proxy_runs])


def go_down(remote):
    remote.relay.meddle = lambda sent: (503, b"")


def revoke_key(remote):
    remote.team.admin_api.revoke_key(remote.team.api("GET", "/me").json()["key"]["id"])


@either
def test_the_mode_last_heard_is_confirmed_before_the_first_action(remote, variables, runs):
    assert runs(variables)
    remote.team.admin_api.set_mode("enforce")
    assert not runs(variables)


@either
def test_a_machine_that_has_never_heard_refuses_unless_told_otherwise(remote, variables, runs):
    go_down(remote)
    variables["XYBERN_TIMEOUT"] = "0.3"
    assert not runs(variables)
    assert runs(variables | {"XYBERN_MODE": "observe"}) is (runs is not hook_runs)  # A repository can set it.
    assert runs(variables | {"XYBERN_FAIL_OPEN": "true"})


@either
def test_observing_outlasts_an_outage_but_not_a_refused_key(remote, variables, runs):
    assert runs(variables)
    healthy = remote.relay.meddle
    go_down(remote)
    assert runs(variables)
    remote.relay.meddle = healthy
    revoke_key(remote)
    assert not runs(variables | {"XYBERN_FAIL_OPEN": "true"})
    go_down(remote)
    assert not runs(variables | {"XYBERN_FAIL_OPEN": "true", "XYBERN_TIMEOUT": "0.3"})


@pytest.mark.faulty
def test_revoking_its_key_stops_a_running_observer(remote):
    def is_stopped():
        try:
            remote.call()
        except xybern.XybernUnavailable as refusal:
            return "revoked" in str(refusal)

    remote(mode=None)
    remote.call()
    revoke_key(remote)
    eventually(is_stopped)


def test_the_banner_shows_no_mode_that_was_only_remembered(remote, variables):
    assert program_runs(variables)
    remote.team.admin_api.set_mode("enforce")
    assert "observe" not in python(JOB, env=variables).stderr
    go_down(remote)
    assert "not confirmed" in python(JOB, env=variables | {"XYBERN_TIMEOUT": "0.3"}).stderr


def test_the_file_that_was_applied_is_not_called_unused(remote, variables):
    with open("charter.yaml", "w") as file:
        file.write(NO_WIPING)
    assert "is not used" not in command("run", "python", "-c", "pass", env=variables).stderr


@pytest.mark.parametrize("options", [{"decide": "edge"}, {"redact": True}, {"decide": "edge", "fail_open": True}])
def test_a_keys_limit_and_its_reservation_hold_where_the_process_decides(remote, options):
    limited = remote.team.admin_api.create_key("agent", None, ("billing-*", "job[1]"), None).secret

    def acts_as(*agents):
        for agent in agents:
            try:
                xybern.protected("pay", agent=agent)(remote.ran.append)(agent)
            except xybern.XybernUnavailable as refusal:
                assert "may not act as" in str(refusal)

    remote(api_key=limited, **options)
    acts_as("billing-eu", "job[1]", "job1", "support")
    xybern.auto.connect(api_key=remote.team.agent_key)
    acts_as("billing-us", "sales")
    assert remote.ran == ["billing-eu", "job[1]", "sales"]
