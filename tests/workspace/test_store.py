"""Both stores keep what they are given, however many rows come at once."""

import gc
import os
import sqlite3
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import xybern
from tests.server.fixtures import POSTGRES
from tests.support import ALLOW_ALL, python, rules
from xybern.ledger.keys import seed_at
from xybern.workspace.storage import mounts
from xybern.workspace.storage.sqlite import SqliteStore
from xybern.workspace.storage.store import _MIGRATIONS, StoreError

TEXTS = (None, "", "plain", "a\0b", "\uffff0", "\\N", "\t\n\\", "é🙂")
BLOBS = (b"\0\xff\\", None, b"")


@pytest.fixture(params=["sqlite", POSTGRES])
def store(request, tmp_path):
    if request.param == "sqlite":
        opened = SqliteStore(str(tmp_path / "store.db"))
    else:
        from xybern.workspace.storage.postgres import PostgresStore

        opened = PostgresStore(request.getfixturevalue("cluster").database())
    with closing(opened):
        with opened.writing(None) as sql:
            sql.script("CREATE TABLE things (name TEXT PRIMARY KEY, number BIGINT, note TEXT, data BLOB);")
        yield opened


def things(count):
    return [(f"{n:04}", n << 32, TEXTS[n % len(TEXTS)], BLOBS[n % len(BLOBS)]) for n in range(count)]


@pytest.mark.parametrize("count", [0, 1, 3, 24, 1024, 2051])
def test_rows_come_back_as_they_were(store, count):
    rows = things(count)
    with store.writing(None) as sql:
        sql.insert("things", rows)
        assert sql.rows("SELECT * FROM things ORDER BY name") == rows
        wanted = ["absent", *(name for name, *_ in rows[1:])]
        assert sorted(sql.rows_among("SELECT * FROM things WHERE name IN ", among=wanted)) == rows[1:]


def test_a_conflict_is_settled_as_asked(store):
    with store.writing(None) as sql:
        sql.insert("things", things(3))
        sql.insert("things", things(5), "ON CONFLICT (name) DO UPDATE SET number = things.number + 1")
        assert [number % 2 for (number,) in sql.rows("SELECT number FROM things ORDER BY name")] == [1, 1, 1, 0, 0]


def test_one_bad_row_leaves_none_of_the_others(store):
    with pytest.raises(StoreError), store.writing(None) as sql:
        sql.insert("things", things(40) + things(1))
    with store.reading() as sql:
        assert sql.value("SELECT count(*) FROM things") == 0


def test_the_programs_own_way_of_storing_floats_changes_no_row(store):
    sqlite3.register_adapter(float, repr)
    try:
        with store.writing(None) as sql:
            sql.insert("things", things(3))
            assert sql.rows("SELECT * FROM things ORDER BY name") == things(3)
    finally:
        del sqlite3.adapters[float, sqlite3.PrepareProtocol]


def test_migrations_only_ever_come_after_those_that_were_released():
    """One that filled a gap would run last in an old database, and in the middle in a new one."""
    numbers = sorted(int(path.name[:4]) for path in Path(_MIGRATIONS).glob("*.sql"))
    assert numbers == [1, 2, *range(4, len(numbers) + 2)]


def test_a_sync_reaches_the_drive_on_macos(tmp_path):
    with closing(SqliteStore(str(tmp_path / "store.db"), durable=True)) as store, store.writing(None) as sql:
        assert (sql.value("PRAGMA synchronous"), sql.value("PRAGMA fullfsync")) == (2, 1)


@pytest.mark.parametrize(("kind", "journal"), [("nfs4", "delete"), ("cifs", "delete"), ("ext4", "wal")])
def test_a_network_file_system_gets_no_write_ahead_log(govern, tmp_path, monkeypatch, kind, journal):
    share, table = tmp_path / "a share", tmp_path / "mounts"
    escaped = str(share).replace(" ", r"\040")
    table.write_text(f"/dev/a / ext4 rw 0 0\nhost:/ {escaped} {kind} rw 0 0\nhost:/ {escaped}/ho nfs rw 0 0\n")
    monkeypatch.setenv("XYBERN_HOME", str(share / "home"))
    assert govern.log() == []  # made elsewhere, with a log
    gc.collect()
    monkeypatch.setattr(mounts, "_MOUNTS", str(table))
    govern(rules("budgets: [{max: 30}]"))
    ran = []
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(xybern.protected("pay")(lambda: ran.append(govern.log()))) for _ in range(40)]
    assert Counter(type(call.exception()) for call in calls) == {type(None): 30, xybern.PolicyBlocked: 10}
    assert len(ran) == 30
    with govern.admin_api.workspace.reading() as tx:
        assert tx.sql.value("PRAGMA journal_mode") == journal


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
@pytest.mark.parametrize("death", ["sys.exit(0)", "os._exit(0)"])
def test_a_ledger_that_cannot_be_written_is_verified_and_exported(home, death):
    Path("charter.yaml").write_text(ALLOW_ALL)
    python(f"import os, sys, xybern; xybern.authorize('pay'); xybern.flush(); {death}")
    for path in [*home.rglob("*"), home]:
        path.chmod(0o500)
    try:
        as_a_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        ledger = [*as_a_user, sys.executable, "-m", "xybern", "ledger"]
        assert subprocess.run([*ledger, "retain", "1d"], capture_output=True).returncode != 0
        assert subprocess.run([*ledger, "verify"]).returncode == 0
        assert b'"pay"' in subprocess.check_output([*ledger, "export", "--db", f"sqlite:///{home}/workspace.db"])
    finally:
        for path in [*home.rglob("*"), home]:
            path.chmod(0o700)


def test_without_hard_links_the_first_key_still_wins(govern, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError("Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(seed_at, [str(tmp_path / "one.key")] * 32))) == 1
    govern()
    xybern.authorize("look")
    assert govern.verdicts() == [("look", "allow")]
