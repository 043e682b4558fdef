"""What a process sends and is sent does not grow with its agents, or with the sessions that have ended."""

import json

import pytest

import xybern
from tests.support import eventually, rules
from xybern.runtime import connection
from xybern.workspace.state import controls

ENDS = rules("rules: [{action: bad, then: terminate}, {action: ask, then: escalate}]")


def test_many_agents_records_take_a_few_requests(remote, monkeypatch):
    monkeypatch.setattr("xybern.journal.flusher._PERIOD", 1000)
    remote(mode="observe")
    for n in range(120):
        xybern.authorize("work", agent=f"worker-{n}")
    assert xybern.flush(20)
    assert len(remote.relay.requests("/agents") + remote.relay.requests("/batches")) <= 4
    assert len({decision.agent for decision in remote.log(limit=1000)}) == 120


def test_an_agent_that_the_key_may_not_use_holds_up_no_other(remote, home, monkeypatch):
    monkeypatch.setattr("xybern.journal.flusher._PERIOD", 1000)
    remote(mode="observe", api_key=remote.team.key(agents=["ours-*"]))
    for name in "theirs-1", "ours-1", "theirs-2", "ours-2", "ours-3":
        xybern.authorize("work", agent=name)
    assert xybern.flush(20)
    assert [decision.agent for decision in remote.log()] == ["ours-1", "ours-2", "ours-3"]
    [rejected] = home.glob("journal/*/rejected.jsonl")
    lines = map(json.loads, rejected.read_text().splitlines())
    assert [line[1]["agent"] for line in lines if line[0] == "entry"] == ["theirs-1", "theirs-2"]


def test_only_newly_ended_sessions_are_sent_to_a_process_that_asks_so(team):
    def watch(**asked):
        return team.api("POST", "/watch", content=json.dumps(asked)).json()["standing"]

    team.admin_api.kill("first", None)
    known = watch()["revision"]
    team.admin_api.kill("second", None)
    assert list(watch(revision=known, only_changes=True)["killed"]) == ["second"]
    assert sorted(watch(revision=known)["killed"]) == ["first", "second"]
    team.admin_api.kill("third", None)
    team.admin_api.restore("second", None)
    after_a_restore = watch(revision=known, only_changes=True)
    assert (sorted(after_a_restore["killed"]), after_a_restore["since"]) == (["first", "third"], None)


def test_a_process_adds_up_the_changes(remote):
    def known():
        return set(connection._wiring.backend.decision_point.state().killed)

    remote.team.admin_api.kill("first", None)
    remote()
    remote.call()
    remote.team.admin_api.kill("second", None)
    eventually(lambda: known() == {"first", "second"})
    remote.team.admin_api.restore("first", None)
    eventually(lambda: known() == {"second"})
    assert any(json.loads(sent.body)["only_changes"] for sent in remote.relay.requests("/watch"))


def test_ending_a_session_takes_the_same_work_however_many_holds_and_ends_there_are(govern):
    govern(ENDS)
    connection.gate().flusher.stop()
    store, steps = connection._wiring.backend.decision_point.workspace.store, []

    def refused(action, times):
        for n in range(times):
            with xybern.session(), pytest.raises(xybern.PolicyBlocked):
                xybern.authorize(action, {"n": n})

    def work_to_end_one():
        steps.clear()
        for each in store._writer, *store._readers:
            each.raw.set_progress_handler(lambda: steps.append(1), 10)
        refused("bad", 8)
        return len(steps)

    refused("bad", 2)
    at_first = work_to_end_one()
    refused("bad", 200)
    refused("ask", 200)
    assert work_to_end_one() < at_first * 1.5


def test_an_end_that_is_rolled_back_is_not_remembered(govern):
    govern()
    workspace = govern.admin_api.workspace
    with workspace.reading() as tx:
        workspace.state(tx)
    with pytest.raises(ZeroDivisionError), workspace.writing() as tx:
        controls.stop(tx, "session", "undone", "Why", "a test")
        assert "undone" in workspace.state(tx).killed
        raise ZeroDivisionError
    govern.admin_api.kill("real", None)
    with workspace.reading() as tx:
        assert list(workspace.state(tx).killed) == ["real"]
