"""State goes once it has expired, and not before. A wrong clock neither freezes a budget nor refills it."""

import time

import pytest

import xybern
from tests.server.signer import Signer
from tests.support import eventually, rules
from tests.support import xybern as command
from xybern import ApprovalRejected, PolicyBlocked, PolicyEscalated, SessionTerminated
from xybern.runtime import connection
from xybern.workspace import pruning
from xybern.workspace.audit import erasure
from xybern.workspace.state import counters
from xybern.workspace.storage import clock

MINUTE, HOUR, DAY = 60, 3600, 86400
TABLES = ("spends", "marks", "escalations", "askers", "stops")
EVERY_KIND = rules("""
    rules:
      - {action: refund, when: {session.did: {has: refund}}, then: block}
      - {action: ask, then: escalate}
      - {action: bad, then: terminate}
    budgets: [{action: pay, max: 1, per: session}, {action: pay, max: 1, per: chain}]
""")


@pytest.fixture
def set_clock(monkeypatch):
    """Puts the clock so many seconds from the truth. With `lasting`, that much time has really passed."""
    real = time.time_ns

    def set_clock(seconds, lasting=False):
        monkeypatch.setattr(time, "time_ns", lambda: real() + int(seconds * 1e9))
        monkeypatch.setattr(time, "time", lambda: real() / 1e9 + seconds)
        if lasting:
            for module in counters, pruning:
                monkeypatch.setattr(module, "cautious_now", clock.CautiousClock().now)

    return set_clock


def allowed(action="pay"):
    try:
        return xybern.authorize(action).verdict == "allow"
    except PolicyBlocked:
        return False


def rows(workspace):
    with workspace.reading() as tx:
        count = "SELECT count(*) FROM {} WHERE workspace = ?"
        return {table: n for table in TABLES if (n := tx.sql.value(count.format(table), tx.workspace))}


def pruned(govern):
    workspace = govern.admin_api.workspace
    pruning.prune(workspace, 60)
    return rows(workspace)


def leave_every_kind(govern):
    assert allowed("pay") and allowed("refund")
    with pytest.raises(PolicyEscalated):
        xybern.authorize("ask", {"note": "private"})
    govern.answer(approved=False)


@pytest.mark.parametrize("per", ["session", "chain", "user"])
def test_spends_go_when_their_window_has_passed(govern, set_clock, monkeypatch, per):
    monkeypatch.setattr(pruning, "_SPENDS_AT_ONCE", 3)
    govern(rules(f"budgets: [{{max: 1, per: {per}, window: 1h}}]"))
    for n in range(10):
        with xybern.session(user=f"user {n}"):
            assert allowed()
    set_clock(59 * MINUTE, lasting=True)
    assert pruned(govern) == {"spends": 10}
    set_clock(61 * MINUTE, lasting=True)
    assert pruned(govern) == {}


@pytest.mark.parametrize(("per", "asks_in_time"), [("agent", False), ("workspace", False), ("session", True)])
def test_a_window_that_is_lengthened_keeps_its_spends(govern, set_clock, per, asks_in_time):
    govern(rules(f"budgets: [{{id: cap, max: 1, per: {per}, window: 1h}}]"))
    assert allowed()
    govern(rules(f"budgets: [{{id: cap, max: 1, per: {per}, window: 1d}}]"))
    assert not (asks_in_time and allowed())
    set_clock(2 * HOUR, lasting=True)
    assert pruned(govern) == {"spends": 1}
    assert not allowed()


def test_what_abandoned_sessions_left_goes_and_the_ledger_still_verifies(govern, set_clock, monkeypatch):
    monkeypatch.setattr(pruning, "_KEYS_AT_ONCE", 2)
    govern(EVERY_KIND)
    for _ in range(3):
        with xybern.session():
            leave_every_kind(govern)
            assert not allowed("ask") and not allowed("bad")
    set_clock(89 * DAY, lasting=True)
    assert set(pruned(govern)) == set(TABLES)
    set_clock(92 * DAY, lasting=True)
    assert pruned(govern) == {}
    command("ledger", "verify")
    assert govern.admin_api.pending() == []
    with pytest.raises(PolicyEscalated):
        xybern.authorize("ask", {"note": "private"})


def test_a_session_in_use_keeps_its_budgets_marks_rejections_and_end(govern, set_clock):
    govern(EVERY_KIND)
    with xybern.session():
        leave_every_kind(govern)
        for days in 60, 120, 180:
            set_clock(days * DAY, lasting=True)
            pruned(govern)
            assert not allowed("pay") and not allowed("refund")
            with pytest.raises(ApprovalRejected):
                xybern.authorize("ask", {"note": "private"})
        assert not allowed("bad")
        for days in 240, 300, 360:
            set_clock(days * DAY, lasting=True)
            pruned(govern)
            connection.gate().policy.expire()
            with pytest.raises(SessionTerminated):
                xybern.authorize("look")


def test_a_new_kill_of_an_old_session_holds(govern, set_clock):
    govern()
    session = xybern.authorize("look").session
    set_clock(100 * DAY, lasting=True)
    govern.admin_api.kill(session, None)
    set_clock(102 * DAY, lasting=True)
    assert pruned(govern) == {"stops": 1}


def test_erasing_finds_every_copy_of_a_call_whose_hold_has_been_pruned(govern, set_clock):
    govern(EVERY_KIND)
    with pytest.raises(PolicyEscalated):
        xybern.authorize("ask", {"note": "private"})
    govern.answer()
    set_clock(HOUR)
    last = xybern.authorize("ask", {"note": "private"})
    set_clock(92 * DAY, lasting=True)
    assert pruned(govern) == {}
    assert len(erasure.erase(govern.admin_api.workspace, last.id, "a test")) == 2


def test_a_server_prunes_by_itself(team):
    team.admin_api.apply_charter(rules("budgets: [{max: 5, per: session, window: 1s}, {max: 5}]"), None)
    assert Signer(team).decide().status_code == 200
    with team.operator() as admin_api:
        eventually(lambda: rows(admin_api.workspace) == {"spends": 1})


def test_every_kind_is_pruned_in_a_servers_store(team, set_clock):
    team.admin_api.apply_charter(EVERY_KIND, None)
    xybern.auto.connect(mode="enforce", base_url=team.url, api_key=team.agent_key)
    assert [allowed(action) for action in ("pay", "refund", "ask", "bad")] == [True, True, False, False]
    connection.gate().flusher.stop()
    with team.operator() as admin_api:
        assert set(rows(admin_api.workspace)) == set(TABLES)
        set_clock(92 * DAY, lasting=True)
        pruning.prune(admin_api.workspace, 60)
        assert rows(admin_api.workspace) == {}


def test_a_clock_that_was_ahead_neither_freezes_nor_refills_a_budget(govern, set_clock):
    govern(rules("budgets: [{max: 3, per: session, window: 1h}]"))
    assert allowed()
    set_clock(DAY)
    assert allowed()
    assert pruned(govern) == {"spends": 2}
    set_clock(0)
    assert [allowed(), allowed()] == [True, False]
    for hours in [*range(2, 22, 2), 26, 28]:
        set_clock(hours * HOUR, lasting=True)
        assert [allowed() for _ in range(4)] == [True, True, True, False]


def test_a_budget_that_was_used_up_under_a_fast_clock_recovers(govern, set_clock):
    govern(rules("budgets: [{max: 1, window: 1h}]"))
    set_clock(DAY)
    verdicts = [allowed()]
    for minutes in 0, 59, 61:
        set_clock(minutes * MINUTE)
        verdicts.append(allowed())
    assert verdicts == [True, False, False, True]


def test_a_clock_that_was_behind_refills_nothing(govern, set_clock):
    govern(rules("budgets: [{max: 2, window: 1h}]"))
    verdicts = []
    for seconds in 0, -DAY, -DAY, MINUTE, 2 * HOUR:
        set_clock(seconds)
        verdicts.append(allowed())
    assert verdicts == [True, True, False, False, True]


def test_a_session_that_resumes_keeps_what_it_did_before_its_records_arrive(govern, set_clock, monkeypatch):
    govern(EVERY_KIND)
    with xybern.session("idle"):
        assert allowed("read")
    govern.log()
    set_clock(92 * DAY, lasting=True)
    monkeypatch.setattr(connection.gate().flusher.journal, "append", lambda line: None)
    with xybern.session("idle"):
        assert allowed("pay") and allowed("refund")
        pruned(govern)
        assert not allowed("pay") and not allowed("refund")
