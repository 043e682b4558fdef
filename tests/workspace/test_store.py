"""Both stores keep what they are given, however many rows come at once."""

import sqlite3
from contextlib import closing

import pytest

from tests.server.fixtures import POSTGRES
from xybern.workspace.sqlite import SqliteStore
from xybern.workspace.store import StoreError

TEXTS = (None, "", "plain", "a\0b", "\uffff0", "\\N", "\t\n\\", "é🙂")
BLOBS = (b"\0\xff\\", None, b"")


@pytest.fixture(params=["sqlite", POSTGRES])
def store(request, tmp_path):
    if request.param == "sqlite":
        opened = SqliteStore(str(tmp_path / "store.db"))
    else:
        from xybern.workspace.postgres import PostgresStore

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
