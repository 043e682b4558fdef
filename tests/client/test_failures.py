"""A server that lies, hangs, refuses or dies."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest

import xybern
from tests.server.servers import free_port
from tests.server.signer import Signer
from tests.support import ALLOW_ALL, eventually, python, rules, script
from xybern import auto
from xybern.client import cache, outbox, watch
from xybern.client.http import transport
from xybern.journal import flusher
from xybern.model.admin import LogQuery
from xybern.model.record import Finished
from xybern.runtime import connection

pytestmark = pytest.mark.faulty

HOLD = rules("rules: [{action: isolate, then: escalate}]")


def reply(sent, **fields):
    return json.dumps(
        {"id": json.loads(sent.body)["id"], "verdict": "allow", "rule": "", "reason": ""} | fields
    ).encode()


@pytest.mark.parametrize(
    "answer",
    [
        lambda sent: (200, b"{}"),
        lambda sent: (200, b"null"),
        lambda sent: (200, b""),
        lambda sent: (200, b"<html>Welcome to the hotel</html>"),
        lambda sent: (200, b"<html>It ends with its connection</html>", {"content-length": None}),
        lambda sent: (200, reply(sent, verdict="ALLOW")),
        lambda sent: (200, reply(sent, verdict=None)),
        lambda sent: (200, reply(sent, id="rec_of_another_request")),
        lambda sent: (307, reply(sent), {"location": "/api/v1/decisions"}),
        lambda sent: (401, b""),
        lambda sent: (407, b""),
        lambda sent: (404, b"<html></html>"),
        lambda sent: (429, b"", {"retry-after": 3600}),
    ],
)
def test_only_an_allow_for_this_request_runs_even_when_failing_open(remote, answer):
    remote(fail_open=True)
    remote.call()
    remote.relay.on("/decisions", answer)
    with pytest.raises(xybern.XybernUnavailable):
        remote.call()
    assert remote.ran == ["pay"]


@pytest.mark.parametrize("failure", [(502, b""), (429, b""), "dropped"])
def test_a_lost_answer_is_asked_for_again_and_spends_nothing_twice(remote, failure):
    remote(rules("budgets: [{max: 2}]"), timeout=60)

    def lose_the_first_two(sent):
        answer = remote.relay.forward(sent)
        if len(remote.relay.requests("/decisions")) > 2:
            return answer
        if failure == "dropped":
            raise ConnectionError
        return failure

    remote.relay.on("/decisions", lose_the_first_two)
    remote.call()
    remote.call()
    with pytest.raises(xybern.PolicyBlocked):
        remote.call()
    assert [decision.verdict for decision in remote.log()] == ["allow", "allow", "block"]


def test_running_out_of_time_on_slow_429s_is_no_outage(remote):
    remote.relay.meddle = lambda sent: (429, b"") if sent.path.endswith("/watch") else remote.relay.hang(sent)
    remote(fail_open=True, timeout=2)
    with pytest.raises(xybern.XybernUnavailable, match="429"):
        remote.call()
    assert remote.ran == []


def test_retry_after_is_heeded(remote, monkeypatch):
    remote(timeout=600)
    pauses, answers = [], [(429, b"", {"retry-after": 7})]
    monkeypatch.setattr(transport, "time", SimpleNamespace(**vars(time) | {"sleep": pauses.append}))
    remote.relay.on("/decisions", lambda sent: answers.pop() if answers else None)
    remote.call()
    assert 7 in pauses and len(remote.relay.requests("/decisions")) == 2


def test_a_server_that_hangs_is_given_up_on_and_then_left_alone(remote, monkeypatch):
    monkeypatch.setattr(watch, "_QUIET", 10_000)
    remote(timeout=60)
    remote.call()
    remote(None, timeout=0.5)
    probes = len(remote.relay.requests("/me"))
    remote.relay.meddle = remote.relay.hang
    for _ in range(20):
        with pytest.raises(xybern.XybernUnavailable, match="timed out"):
            remote.call()
    assert remote.ran == ["pay"] and len(remote.relay.requests("/decisions")) <= 2
    assert len(remote.relay.requests("/me")) == probes

    remote.relay.meddle = lambda sent: None
    connection._wiring.backend.decision_point.state_watch._quiet_until = 0.0
    eventually(lambda: runs(remote.call))


def runs(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
        return True
    except xybern.PolicyBlocked:
        return False


def test_observing_never_waits_for_a_server_that_hangs(remote):
    charter = """
        actions: {read: {labels: [untrusted]}}
        rules: [{action: send, when: {session.labels: {has: untrusted}}, then: escalate}]
        budgets: [{action: pay, max: 1}]
    """
    remote(rules(charter), mode=None, timeout=10_000)
    remote.call("first")
    remote.relay.meddle = remote.relay.hang
    remote(None, mode=None, timeout=9_999)  # as a new process would, from what is on the disk

    verdicts = [xybern.authorize(name).verdict for name in ("send", "read", "send", "pay", "pay")]
    assert verdicts == ["allow", "allow", "escalate", "allow", "block"]
    assert connection._wiring.backend.decision_point.trail("a conversation") is None


def test_connecting_again_does_not_wait_for_a_server_that_hangs(remote, monkeypatch):
    monkeypatch.setattr(outbox, "_TIMEOUT", 10_000)
    remote.relay.on("/batches", remote.relay.hang)
    remote(mode="observe")
    remote.call()
    eventually(lambda: remote.relay.requests("/batches"))
    with monkeypatch.context() as patient:
        patient.setattr(flusher, "_EXIT_WAIT", 10_000)
        remote(None, mode="enforce", timeout=60)
    assert xybern.authorize("pay").enforced


def test_resuming_a_run_keeps_to_the_timeout(remote, monkeypatch):
    monkeypatch.setattr(outbox, "_TIMEOUT", 10_000)
    remote.relay.meddle = remote.relay.hang
    remote(timeout=0.2)
    link = connection._wiring.backend
    link.journal.append(Finished("rec_1", "ran", agent="a"))
    with pytest.raises(xybern.XybernError, match="timed out"):
        link.decision_point.trail("a conversation")


def test_a_slow_decision_leaves_the_event_loop_running(remote):
    remote(timeout=60)

    def answer_once_the_loop_has_run(loop, sent):
        loop_ran = threading.Event()
        with suppress(RuntimeError):  # The loop is closed, and the test is over.
            loop.call_soon_threadsafe(loop_ran.set)
            return None if loop_ran.wait(30) else (400, b"")

    async def main():
        remote.relay.meddle = partial(answer_once_the_loop_has_run, asyncio.get_running_loop())
        return await xybern.aauthorize("pay")

    assert asyncio.run(main()).verdict == "allow"


def test_failing_open_covers_only_what_the_last_charter_allows_outright(remote, home):
    charter = """
        actions: {read: {labels: [untrusted]}}
        rules:
          - {action: wipe, then: block}
          - {action: isolate, then: escalate}
          - {action: send, when: {session.labels: {has: untrusted}}, then: block}
        budgets: [{action: refund, max: 5}]
    """
    remote.team.admin_api.revoke("rogue", None)
    remote(rules(charter), fail_open=True)
    remote.call("first")
    remote.relay.meddle = lambda sent: (503, b"")

    assert [name for name in ("wipe", "isolate", "send", "refund", "read") if runs(remote.call, name)] == ["read"]
    assert not runs(xybern.authorize, "pay", agent="rogue")
    assert not runs(remote.call, path=str(home / "keys"))

    remote.relay.meddle = lambda sent: None
    with pytest.raises(xybern.PolicyBlocked) as refused:  # what was read in the outage is known at once
        remote.call("send")
    assert refused.type is xybern.PolicyBlocked
    [read] = eventually(lambda: [d for d in remote.log(action="read") if d.outcome])
    assert (read.basis, read.outcome) == ("outage", "ran")


def test_a_key_that_is_known_to_be_revoked_does_not_fail_open(remote):
    remote(fail_open=True)
    remote.call()
    remote.team.admin_api.revoke_key(remote.team.api("GET", "/me").json()["key"]["id"])
    eventually(lambda: connection._wiring.backend.decision_point.state_cache.shut_out.is_set)
    remote.relay.meddle = lambda sent: (503, b"")
    assert not runs(remote.call)


def test_a_session_that_a_rule_ends_during_an_outage_stays_ended_in_other_processes(remote):
    remote(rules("rules: [{action: wipe, then: terminate}]"))
    remote.call()
    remote.relay.meddle = lambda sent: (503, b"")
    with xybern.session() as session, pytest.raises(xybern.SessionTerminated):
        remote.call("wipe")
    program = """
        import sys, xybern
        from xybern.gate.context import OUTSIDE, within
        with within(OUTSIDE.in_conversation(sys.argv[1])):
            xybern.authorize("pay")
    """
    env = remote.team.env() | {"XYBERN_BASE_URL": remote.relay.url, "XYBERN_MODE": "enforce", "XYBERN_FAIL_OPEN": "1"}
    assert "SessionTerminated" in python(program, session.id, env=env, check=False).stderr

    remote.relay.meddle = lambda sent: None
    eventually(lambda: remote.log(action="wipe"))
    assert Signer(remote.team).decide(session=session.id).json()["verdict"] == "terminate"


def test_with_no_server_ever_seen(capfd):
    dead = {"base_url": f"http://127.0.0.1:{free_port()}", "api_key": "xb_any", "timeout": 0.2}
    auto.connect(**dead)
    with pytest.raises(xybern.XybernUnavailable, match='mode="observe" or fail_open=True'):
        xybern.authorize("pay")
    auto.connect(mode="observe")
    assert not xybern.authorize("pay").enforced and "not known yet" in capfd.readouterr().err
    auto.connect(mode="enforce")
    assert not runs(xybern.authorize, "pay")
    auto.connect(fail_open=True)
    assert xybern.authorize("pay").basis == "outage"


def test_a_workspace_with_no_charter_refuses_even_when_failing_open(remote):
    remote(None, fail_open=True)
    with pytest.raises(xybern.XybernUnavailable, match="no Charter"):
        remote.call()
    remote.relay.meddle = lambda sent: (503, b"")
    assert not runs(remote.call)


def test_a_hold_never_fails_open(remote):
    remote(HOLD, fail_open=True, escalation_wait=60, timeout=2)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(remote.call, "isolate")
        [escalation] = eventually(remote.team.admin_api.pending)
        polls = len(remote.relay.requests("/watch"))
        remote.relay.meddle = lambda sent: (503, b"")
        remote.team.admin_api.apply_charter(ALLOW_ALL, None)
        eventually(lambda: len(remote.relay.requests("/watch")) > polls + 2)
        assert not waiting.done()

        remote.relay.on("/decisions", lambda sent: (503, b""))
        remote.team.admin_api.answer(escalation.id, False, None)
        with pytest.raises(xybern.XybernUnavailable):
            waiting.result()
    assert remote.ran == []


def test_a_hold_survives_the_server_being_killed(lone_team):
    lone_team.admin_api.apply_charter(HOLD, None)
    auto.connect(mode="enforce", escalation_wait=100, base_url=lone_team.url, api_key=lone_team.agent_key)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(xybern.authorize, "isolate")
        [escalation] = eventually(lone_team.admin_api.pending)
        lone_team.server.stop(signal.SIGKILL)
        lone_team.server.start()
        assert not waiting.done()
        lone_team.admin_api.answer(escalation.id, True, None)
        assert waiting.result().verdict == "allow"


def test_at_the_edge_an_unconfirmed_charter_is_an_outage(remote, monkeypatch):
    remote(decide="edge")
    remote.call()
    remote.relay.meddle = lambda sent: (503, b"")
    remote.call()
    assert remote.relay.requests("/decisions") == []
    monkeypatch.setattr(cache, "CONFIRMED_FOR", 0.0)
    eventually(lambda: not runs(remote.call))


def test_a_revoked_key_stops_deciding_at_the_edge(remote):
    remote(decide="edge", fail_open=True)
    remote.call()
    remote.team.admin_api.revoke_key(remote.team.api("GET", "/me").json()["key"]["id"])
    eventually(lambda: not runs(remote.call))


def test_a_charter_that_the_workspace_did_not_sign_is_not_applied(remote):
    def loosen(sent):
        status, body = remote.relay.forward(sent)
        return status, body.replace(b"default: block", b"default: allow")

    remote.relay.on("/watch", loosen)
    remote("charter: 1\ndefault: block\n", redact=True)
    with pytest.raises(xybern.XybernUnavailable, match="not signed"):
        remote.call()


def test_forked_children_have_their_own_connections_and_deliver_their_own_records(remote):
    remote.team.admin_api.apply_charter(rules("rules: [{when: {args.n: {ge: 2}}, then: block}]"), None)
    program = """
        import os, xybern
        from xybern import auto
        auto.connect(mode="enforce", timeout=60)
        xybern.authorize("work", {"n": 0})
        children = []
        for n in range(4):
            if (pid := os.fork()) == 0:
                ran = []
                for _ in range(40):
                    try:
                        xybern.protected("work")(lambda n: ran.append(n))(n)
                    except xybern.PolicyBlocked as refusal:
                        assert refusal.decision.verdict == "block" and refusal.decision.rule != "unavailable"
                raise SystemExit(len(ran))
            children.append(pid)
        print([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children])
    """
    assert python(program, env=remote.team.env()).stdout == "[40, 40, 0, 0]\n"
    assert len(remote.log()) == 161


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_a_hundred_thousand_observed_calls_arrive_once_through_an_outage_and_kills(lone_team, monkeypatch, home):
    program = """
        import os, signal, sys, xybern
        from xybern import auto
        auto.connect(mode="observe", redact=False)
        work = xybern.protected("work")(lambda n: None)
        for n in range(int(sys.argv[1]), int(sys.argv[2])):
            work(n)
        print("done", flush=True)
        sys.stdin.read()
    """
    for name, value in lone_team.env().items():
        monkeypatch.setenv(name, value)

    def start(first, last):
        command = [sys.executable, script(program), str(first), str(last)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    with start(0, 60_000) as first:
        eventually(lambda: lone_team.admin_api.status().records > 1000, 100)
        lone_team.server.stop(signal.SIGKILL)
        assert first.stdout.readline() == b"done\n"
        first.kill()
    with start(60_000, 100_000) as second:
        assert second.stdout.readline() == b"done\n"
        lone_team.server.start()
        eventually(lambda: not list(home.glob("journal/*/*.v1.jsonl")), 400)
        second.kill()

    seen, query = [], LogQuery()
    while page := lone_team.admin_api.log(query):
        seen += [(decision.arguments["n"], decision.outcome) for decision in page]
        query = LogQuery(after=page[-1].id)
    assert sorted(seen) == [(n, "ran") for n in range(100_000)]
