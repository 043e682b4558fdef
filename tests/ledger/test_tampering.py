"""Someone who can write to the database, with or without the signing key."""

import pytest

from tests.ledger.support import admin_api_at, check, export_of, payments, record
from tests.support import ALLOW_ALL, rules
from xybern import PolicyEscalated, authorize
from xybern.ledger.auditor import verify_workspace
from xybern.ledger.merkle import leaf_hash
from xybern.model.record import Finished
from xybern.workspace.ledger import tree


@pytest.fixture
def admin_api(home):
    return admin_api_at(home)


def tamper(admin_api, statement, *parameters):
    with admin_api.workspace.store.writing(None) as sql:
        assert sql.run(statement, *parameters)
    return admin_api.verify_ledger().flaw


def test_every_column_is_verified(admin_api):
    with admin_api.workspace.reading() as tx:
        columns = {name for (name,) in tx.sql.rows("SELECT name FROM pragma_table_info('ledger')")}
    assert columns == {"workspace", "position", "leaf", "envelope", "content", *tree.COPIED}


@pytest.mark.parametrize(
    "change",
    [
        *(f"{column} = 'failed'" for column in tree.COPIED),
        "verdict = NULL",
        "result_filtered = 1",
        "leaf = zeroblob(32)",
        "envelope = replace(envelope, 'allow', 'block')",
        "envelope = CAST(replace(envelope, 'allow', 'block') AS BLOB)",
        "content = CAST(replace(content, '103', '1') AS BLOB)",
        "content = replace(content, '103', '1')",
        "content = NULL",
    ],
)
def test_a_changed_row_is_named(admin_api, change):
    payments(admin_api, 6)
    flaw = tamper(admin_api, f"UPDATE ledger SET {change} WHERE position = 3")
    assert (flaw.how, flaw.position) == ("changed", 3)


_COPY = (
    "INSERT INTO ledger (workspace, position, id, kind, result_filtered, leaf, envelope)"
    " VALUES (1, {}, 'x', '', 0, '', '')"
)


@pytest.mark.parametrize(
    ("statement", "how", "position"),
    [
        ("DELETE FROM ledger WHERE position = 255", "missing", 255),
        ("UPDATE ledger SET workspace = 2 WHERE position = 0", "missing", 0),
        ("DELETE FROM ledger WHERE position >= 290", "cut short", 290),
        (_COPY.format(300), "inserted", 300),
        (_COPY.format(-1), "inserted", -1),
        (_COPY.format(7.5), "inserted", 7),
        ("DELETE FROM heads", "inserted", 0),
        ("UPDATE heads SET size = 299", "unsigned", None),
        ("UPDATE nodes SET hash = zeroblob(32)", "changed", 0),
    ],
)
def test_rows_that_come_and_go_are_named(admin_api, statement, how, position):
    payments(admin_api, 300)
    flaw = tamper(admin_api, statement)
    assert (flaw.how, flaw.position) == (how, position)


@pytest.mark.parametrize(("position", "first"), [(3, 0), (270, 256)])
def test_recomputing_a_leaf_hides_nothing(admin_api, position, first):
    payments(admin_api, 300)
    with admin_api.workspace.reading() as tx:
        forged = tx.sql.value("SELECT envelope FROM ledger WHERE position = ?", position).replace(b'"bo"', b'"cy"')
    flaw = tamper(
        admin_api, "UPDATE ledger SET envelope = ?, leaf = ? WHERE position = ?", forged, leaf_hash(forged), position
    )
    assert (flaw.how, flaw.position) == ("changed", first)


@pytest.mark.parametrize("change", ["outcome = 'ran'", "outcome = NULL", "result_filtered = 0"])
def test_a_late_outcome_is_held_to_its_own_record(admin_api, change):
    ids = payments(admin_api, 3)
    record(admin_api, Finished(ids[1], "failed", True))
    assert admin_api.verify_ledger().records == 4
    flaw = tamper(admin_api, f"UPDATE ledger SET {change} WHERE position = 1")
    assert (flaw.how, flaw.id) == ("changed", ids[1])


@pytest.mark.parametrize(
    ("statement", "what"),
    [
        ("UPDATE workspaces SET mode = 'observe'", "mode"),
        ("UPDATE charters SET text = text || '#'", "Charter"),
        ("UPDATE charters SET author = 'bo'", "Charter"),
        ("DELETE FROM stops", "revoked agents"),
        ("UPDATE stops SET reach = 'nobody'", "killed sessions"),
        ("UPDATE answers SET person = 'bo'", "answers"),
        ("UPDATE answers SET approved = 1", "answers"),
        ("UPDATE tallies SET verdict = 'allow'", "count of decisions"),
        ("UPDATE tallies SET decisions = 0 WHERE span = 3600", "count of decisions"),
    ],
)
def test_what_the_dashboard_shows_from_other_tables_is_verified(govern, statement, what):
    govern(rules("rules: [{action: pay, then: escalate}]"))
    with pytest.raises(PolicyEscalated):
        authorize("pay", {})
    govern.answer(False, "password=hunter2hunter2 is not for this")
    admin_api = govern.admin_api
    admin_api.apply_charter(ALLOW_ALL, "token=abcdef0123456789abcdef")
    admin_api.set_mode("enforce")
    for agent in "Night Shift", "other":
        admin_api.revoke(agent, None)
    admin_api.restore("night_shift")
    assert admin_api.verify_ledger().flaw is None
    assert what in tamper(admin_api, statement).message


@pytest.mark.parametrize(("count", "how"), [(9, "rewritten"), (5, "rewritten"), (4, "cut short")])
def test_a_checkpoint_catches_one_who_holds_the_key(admin_api, count, how):
    empty = admin_api.ledger_head()
    payments(admin_api, 5)
    then = admin_api.ledger_head()
    payments(admin_api, 2)
    for earlier in empty, then:
        assert verify_workspace(admin_api, then.key, earlier.checkpoint).flaw is None
        assert check(export_of(admin_api), then.key, earlier.checkpoint).flaw is None

    for table in "ledger", "heads", "tallies":
        tamper(admin_api, f"DELETE FROM {table}")
    payments(admin_api, count)
    assert verify_workspace(admin_api, then.key, None).flaw is None
    assert verify_workspace(admin_api, then.key, then.checkpoint).flaw.how == how
    assert check(export_of(admin_api), then.key, then.checkpoint).flaw.how == how
    assert verify_workspace(admin_api, None, then.checkpoint.replace("\n5\n", "\n4\n")).flaw.how == "unsigned"
