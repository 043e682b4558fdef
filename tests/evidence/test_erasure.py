import math

import pytest

from tests.evidence.support import PAYER, check, decision, desk_at, export_of, files_holding, payments, record
from tests.support import eventually, python, rules
from xybern import PolicyEscalated, authorize
from xybern.exceptions import ConfigError
from xybern.model.admin import Conflict, LogQuery
from xybern.model.record import Finished
from xybern.workspace.audit import erasure

DAY = 86400


@pytest.fixture
def desk(home):
    return desk_at(home)


def kept(desk):
    return [found.arguments for found in desk.log(LogQuery()) if found.arguments is not None]


def erased_and_intact(desk):
    results = desk.verify_ledger(), check(export_of(desk), desk.ledger_head().key)
    assert results[0] == results[1] and results[0].flaw is None
    return results[0].erased


def make_due(desk):
    with desk.workspace.writing() as tx:
        tx.sql.run("UPDATE retention SET due = 0 WHERE workspace = ?", tx.workspace)


@pytest.mark.parametrize("repeats", [1, 2000])
def test_erased_text_leaves_every_file(desk, home, repeats):
    payments(desk, 50)
    record(desk, entry := decision({"note": "PRIVATE-" * repeats}, prompt="PRIVATE-request"))
    payments(desk, 50)
    record(desk, Finished(entry.record.id, "ran"))
    earlier = desk.ledger_head()
    assert files_holding(home, "PRIVATE-")
    assert desk.erase(entry.record.id) == [entry.record.id]
    assert not files_holding(home, "PRIVATE-")
    assert desk.erase(entry.record.id) == []
    assert (erased_and_intact(desk), len(kept(desk))) == (1, 100)
    assert check(export_of(desk), earlier.key, earlier.checkpoint).flaw is None


def test_a_reader_that_keeps_the_text_in_the_log_is_reported(desk, home, monkeypatch):
    monkeypatch.setattr(erasure, "PATIENCE", 0.1)
    record(desk, entry := decision({"note": "PRIVATE-"}))
    with desk_at(home).workspace.reading() as tx, pytest.raises(Conflict, match="Run this again"):
        tx.sql.rows("SELECT 1 FROM ledger")
        desk.erase(entry.record.id)
    desk.erase(entry.record.id)
    assert not files_holding(home, "PRIVATE-")


def test_a_held_call_is_erased_from_all_of_its_records(govern, home):
    govern(rules("rules: [{action: pay, then: escalate}]"))
    for note in "PRIVATE-", "another":
        with pytest.raises(PolicyEscalated):
            authorize("pay", {"note": note})
    govern.answer()
    allowed = authorize("pay", {"note": "PRIVATE-"})
    assert len(govern.desk.erase(allowed.id)) == 2
    eventually(lambda: not files_holding(home, "PRIVATE-"))
    assert kept(govern.desk) == [{"note": "another"}]


def test_only_decisions_are_erased(desk):
    desk.revoke("billing", "why")
    with desk.workspace.reading() as tx, pytest.raises(Conflict, match="not a decision"):
        desk.erase(tx.sql.value("SELECT id FROM ledger"))


def test_retention_erases_what_is_old_and_no_more(desk, home):
    record(desk, decision({"note": "PRIVATE-"}, days_ago=50))
    payments(desk, 4500, days_ago=40)
    young = payments(desk, 3, days_ago=20)
    desk.retain(30 * DAY)
    assert erased_and_intact(desk) == 4501
    assert not files_holding(home, "PRIVATE-")

    with desk.workspace.writing() as tx:  # retention is no excuse for content that it did not reach
        tx.sql.run("UPDATE ledger SET content = NULL WHERE id = ?", young[1])
    for result in desk.verify_ledger(), check(export_of(desk), desk.ledger_head().key):
        assert (result.flaw.id, "no erasure on record" in result.flaw.message) == (young[1], True)


def test_an_old_record_that_arrives_late_is_erased_too(desk):
    payments(desk, 2, days_ago=40)
    desk.retain(30 * DAY)
    payments(desk, 1, days_ago=45)
    make_due(desk)
    erasure.expire(desk.workspace, 10)
    assert (erased_and_intact(desk), kept(desk)) == (3, [])


@pytest.mark.parametrize("longer", [60 * DAY, None])
def test_a_longer_period_is_heeded(desk, longer):
    payments(desk, 1, days_ago=40)
    desk.retain(30 * DAY)
    desk.retain(longer)
    payments(desk, 1, days_ago=45)
    make_due(desk)
    erasure.expire(desk.workspace, 10)
    assert (desk.ledger_head().retention, len(kept(desk))) == (longer, 1)


@pytest.mark.parametrize("seconds", [0, -1, math.nan, 1e12])
def test_a_senseless_period_is_refused(desk, seconds):
    with pytest.raises(ConfigError, match="retention period"):
        desk.retain(seconds)


def test_a_program_applies_the_period(desk):
    desk.retain(30 * DAY)
    payments(desk, 3, days_ago=40)
    make_due(desk)
    eventually(lambda: python(PAYER, "fresh") and {"amount": 100} not in kept(desk))
    assert {"note": "fresh"} in kept(desk)


def test_a_server_applies_the_period(team):
    team.desk.retain(30 * DAY)
    with team.operator() as desk:
        payments(desk, 3, days_ago=40)
        payments(desk, 1)
        make_due(desk)
    eventually(lambda: len(kept(team.desk)) == 1)
    assert erased_and_intact(team.desk) == 3
