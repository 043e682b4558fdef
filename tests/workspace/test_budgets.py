import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import xybern
from tests.support import rules, script
from xybern import PolicyBlocked, PolicyEscalated, SessionTerminated
from xybern.runtime import connection


def allowed(action="pay", agent=None, **arguments):
    try:
        return xybern.authorize(action, arguments, agent).verdict == "allow"
    except PolicyBlocked:
        return False


def test_six_processes_racing_for_a_budget_of_50_get_exactly_50(govern):
    Path("charter.yaml").write_text(rules("budgets: [{action: pay, max: 50, per: workspace}]"))
    program = script("""
        import sys, xybern
        from xybern import auto
        auto.connect(mode="enforce")

        @xybern.protected
        def pay():
            with open("paid", "a") as paid:
                paid.write("x")

        print(flush=True)
        sys.stdin.readline()
        for _ in range(40):
            try:
                pay()
            except xybern.PolicyBlocked as refusal:
                assert type(refusal) is xybern.PolicyBlocked, refusal
    """)
    racers = [subprocess.Popen([sys.executable, program], stdin=-1, stdout=-1) for _ in range(6)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    assert [racer.wait() for racer in racers] == [0] * 6
    assert Path("paid").read_text() == "x" * 50
    assert len(govern.log()) == 240


def test_threads_get_exactly_the_budget(govern):
    govern(rules("budgets: [{max: 20}]"))
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda _: allowed(), range(80))) == 20


def test_sums_are_exact_and_bad_amounts_never_refill(govern):
    govern(rules("budgets: [{sum: args.amount, max: 0.3}]"))
    amounts = [0.1, -0.1, float("nan"), "lots", None, 0.2, 0.0001]
    assert [allowed(amount=amount) for amount in amounts] == [True, False, False, False, False, True, False]


def test_a_window_slides(govern, monkeypatch):
    govern(rules("budgets: [{max: 2, window: 1h}]"))
    start, verdicts = time.time_ns(), []
    for minutes in (0, 40, 50, 61, 70, 101):
        monkeypatch.setattr(time, "time_ns", lambda minutes=minutes: start + minutes * 60 * 10**9)
        verdicts.append(allowed())
    assert verdicts == [True, True, False, True, False, True]


def test_counts_are_kept_apart_by_owner_and_mode_and_survive_edits(govern):
    govern(rules("budgets: [{id: one, max: 1}]"), mode="observe")
    assert [allowed(agent="a"), allowed(agent="a")] == [True, False]
    govern(rules("budgets: [{id: one, max: 1}]"))
    assert [allowed(agent="a"), allowed(agent="A"), allowed(agent="b")] == [True, False, True]
    govern(rules("budgets: [{id: one, action: pay, max: 2}]"))
    assert [allowed(agent="a"), allowed(agent="a")] == [True, False]


def test_a_refused_call_spends_from_no_budget(govern):
    govern(rules("budgets: [{max: 2}, {action: once, max: 1}]"))
    assert [allowed("once"), allowed("once"), allowed(), allowed()] == [True, False, True, False]


def test_an_approved_overspend_is_counted(govern):
    govern(rules("budgets: [{sum: args.amount, max: 100, then: escalate}]"))
    with pytest.raises(PolicyEscalated):
        xybern.authorize("pay", {"amount": 150})
    govern.answer()
    assert xybern.authorize("pay", {"amount": 150}).usage == "150 of 100 used"
    assert not allowed(amount=1)


def test_a_budget_can_end_the_session(govern):
    govern(rules("budgets: [{action: pay, max: 1, per: session, then: terminate}]"))
    with xybern.session():
        assert allowed()
        for action in ("pay", "anything_else"):
            with pytest.raises(SessionTerminated):
                xybern.authorize(action)
    with xybern.session():
        assert allowed()


@pytest.mark.faulty
def test_a_locked_workspace_neither_holds_up_nor_loses_observed_calls(govern, home):
    govern(rules("budgets: [{max: 1000}]"), mode="observe")
    with closing(sqlite3.connect(home / "workspace.db", timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert all(allowed() for _ in range(200))
    assert len(govern.log()) == 200


def test_a_counted_call_keeps_its_record_though_the_journal_is_full(govern, monkeypatch):
    govern(rules("budgets: [{max: 1}]"))
    journal = connection.gate().flusher.journal
    monkeypatch.setattr(journal, "_cap", 0)
    journal.rotate()
    assert [allowed(), allowed()] == [True, False]
    assert [decision.verdict for decision in govern.log()] == ["allow", "block"]
