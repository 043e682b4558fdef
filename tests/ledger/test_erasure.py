import math

import pytest

from tests.ledger.support import PAYER, admin_api_at, check, decision, export_of, files_holding, payments, record
from tests.support import eventually, python, rules
from xybern import PolicyEscalated, authorize
from xybern.exceptions import ConfigError
from xybern.model.admin import Conflict, LogQuery
from xybern.model.record import Finished
from xybern.workspace.audit import erasure

DAY = 86400


@pytest.fixture
def admin_api(home):
    return admin_api_at(home)


def kept(admin_api):
    return [found.arguments for found in admin_api.log(LogQuery()) if found.arguments is not None]


def erased_and_intact(admin_api):
    results = admin_api.verify_ledger(), check(export_of(admin_api), admin_api.ledger_head().key)
    assert results[0] == results[1] and results[0].flaw is None
    return results[0].erased


def make_due(admin_api):
    with admin_api.workspace.writing() as tx:
        tx.sql.run("UPDATE retention SET due = 0 WHERE workspace = ?", tx.workspace)


@pytest.mark.parametrize("repeats", [1, 2000])
def test_erased_text_leaves_every_file(admin_api, home, repeats):
    payments(admin_api, 50)
    record(admin_api, entry := decision({"note": "PRIVATE-" * repeats}, prompt="PRIVATE-request"))
    payments(admin_api, 50)
    record(admin_api, Finished(entry.record.id, "ran"))
    earlier = admin_api.ledger_head()
    assert files_holding(home, "PRIVATE-")
    assert admin_api.erase(entry.record.id) == [entry.record.id]
    assert not files_holding(home, "PRIVATE-")
    assert admin_api.erase(entry.record.id) == []
    assert (erased_and_intact(admin_api), len(kept(admin_api))) == (1, 100)
    assert check(export_of(admin_api), earlier.key, earlier.checkpoint).flaw is None


def test_a_reader_that_keeps_the_text_in_the_log_is_reported(admin_api, home, monkeypatch):
    monkeypatch.setattr(erasure, "TIMEOUT", 0.1)
    record(admin_api, entry := decision({"note": "PRIVATE-"}))
    with admin_api_at(home).workspace.reading() as tx, pytest.raises(Conflict, match="Run this again"):
        tx.sql.rows("SELECT 1 FROM ledger")
        admin_api.erase(entry.record.id)
    admin_api.erase(entry.record.id)
    assert not files_holding(home, "PRIVATE-")


def test_a_held_call_is_erased_from_all_of_its_records(govern, home):
    govern(rules("rules: [{action: pay, then: escalate}]"))
    for note in "PRIVATE-", "another":
        with pytest.raises(PolicyEscalated):
            authorize("pay", {"note": note})
    govern.answer()
    allowed = authorize("pay", {"note": "PRIVATE-"})
    assert len(govern.admin_api.erase(allowed.id)) == 2
    eventually(lambda: not files_holding(home, "PRIVATE-"))
    assert kept(govern.admin_api) == [{"note": "another"}]


def test_only_decisions_are_erased(admin_api):
    admin_api.revoke("billing", "why")
    with admin_api.workspace.reading() as tx, pytest.raises(Conflict, match="not a decision"):
        admin_api.erase(tx.sql.value("SELECT id FROM ledger"))


def test_retention_erases_what_is_old_and_no_more(admin_api, home):
    record(admin_api, decision({"note": "PRIVATE-"}, days_ago=50))
    payments(admin_api, 4500, days_ago=40)
    young = payments(admin_api, 3, days_ago=20)
    admin_api.retain(30 * DAY)
    assert erased_and_intact(admin_api) == 4501
    assert not files_holding(home, "PRIVATE-")

    with admin_api.workspace.writing() as tx:  # retention is no excuse for content that it did not reach
        tx.sql.run("UPDATE ledger SET content = NULL WHERE id = ?", young[1])
    for result in admin_api.verify_ledger(), check(export_of(admin_api), admin_api.ledger_head().key):
        assert (result.flaw.id, "no erasure on record" in result.flaw.message) == (young[1], True)


def test_an_old_record_that_arrives_late_is_erased_too(admin_api):
    payments(admin_api, 2, days_ago=40)
    admin_api.retain(30 * DAY)
    payments(admin_api, 1, days_ago=45)
    make_due(admin_api)
    erasure.expire(admin_api.workspace, 10)
    assert (erased_and_intact(admin_api), kept(admin_api)) == (3, [])


@pytest.mark.parametrize("longer", [60 * DAY, None])
def test_a_longer_period_is_heeded(admin_api, longer):
    payments(admin_api, 1, days_ago=40)
    admin_api.retain(30 * DAY)
    admin_api.retain(longer)
    payments(admin_api, 1, days_ago=45)
    make_due(admin_api)
    erasure.expire(admin_api.workspace, 10)
    assert (admin_api.ledger_head().retention, len(kept(admin_api))) == (longer, 1)


@pytest.mark.parametrize("seconds", [0, -1, math.nan, 1e12])
def test_a_senseless_period_is_refused(admin_api, seconds):
    with pytest.raises(ConfigError, match="retention period"):
        admin_api.retain(seconds)


def test_a_program_applies_the_period(admin_api):
    admin_api.retain(30 * DAY)
    payments(admin_api, 3, days_ago=40)
    make_due(admin_api)
    eventually(lambda: python(PAYER, "fresh") and {"amount": 100} not in kept(admin_api))
    assert {"note": "fresh"} in kept(admin_api)


def test_a_server_applies_the_period(team):
    team.admin_api.retain(30 * DAY)
    with team.operator() as admin_api:
        payments(admin_api, 3, days_ago=40)
        payments(admin_api, 1)
        make_due(admin_api)
    eventually(lambda: len(kept(team.admin_api)) == 1)
    assert erased_and_intact(team.admin_api) == 3
