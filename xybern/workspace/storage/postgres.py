"""Any number of servers can share the store on PostgreSQL."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, TypeVar

import psycopg
from psycopg.abc import Buffer, PQGen
from psycopg.adapt import Loader
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import ConnectionPool

from xybern.exceptions import ConfigError
from xybern.workspace.storage.store import TIMEOUT, Row, Sql, Store, StoreError

T = TypeVar("T")

_LOCK_CLASS = 0x78796272  # This keeps our advisory locks apart from other applications'.
_CONNECT_SECONDS = 4
_SILENCE = 1.0  # After this many silent seconds, the server is asked whether it is still at work.
_DEFAULTS = {
    "connect_timeout": _CONNECT_SECONDS,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_MAX_CONNECTIONS = 12
_WORTH_COPYING = 16  # COPY is quicker from this many rows on.
_TEXT = psycopg.postgres.types["text"].oid

# PostgreSQL's text cannot hold NUL, so it is stored as this noncharacter and "0".
_ESCAPE = "\uffff"
_ESCAPED = re.compile(_ESCAPE + "([01])")


class _PostgresSql(Sql):
    def __init__(self, raw: psycopg.Connection[Row]) -> None:
        self._cursor = psycopg.RawCursor(raw)

    def rows(self, statement: str, *parameters: Any) -> list[Row]:
        self.run(statement, *parameters)
        return self._cursor.fetchall()

    def run(self, statement: str, *parameters: Any) -> int:
        return self._cursor.execute(_numbered(statement), _escaped(parameters)).rowcount

    def insert(self, table: str, rows: Sequence[Row], on_conflict: str = "") -> None:
        if not on_conflict and len(rows) >= _WORTH_COPYING:
            self._copy(table, rows)
        else:
            super().insert(table, rows, on_conflict)

    def _copy(self, table: str, rows: Sequence[Row]) -> None:
        """Copy in binary, which spares both ends spelling bytes out, and needs each column's exact type."""
        name, _, columns = table.removesuffix(")").partition(" (")
        described = self._cursor.execute(f"SELECT {columns or '*'} FROM {name} LIMIT 0".encode()).description or []
        types = [column.type_code for column in described]
        text = "".join("".join(filter(None, map(itemgetter(n), rows))) for n, oid in enumerate(types) if oid == _TEXT)
        with self._cursor.copy(f"COPY {table} FROM STDIN (FORMAT BINARY)".encode()) as copy:
            copy.set_types(types)
            for row in map(_escaped, rows) if "\0" in text or _ESCAPE in text else rows:
                copy.write_row(row)

    def rows_among(self, statement: str, *parameters: Any, among: Sequence[Any]) -> list[Row]:
        """Each value is looked up by itself, in a query that is planned anew and blind to the values. A table or
        workspace that was last analysed when it was young would otherwise be read whole, under the write lock."""
        if not among:
            return []
        one = statement.removesuffix("IN ").replace("?", "(SELECT ?)") + "= wanted OFFSET 0"
        each = f"SELECT found.* FROM unnest(?::text[]) AS wanted, LATERAL ({one}) AS found"
        values = [_escaped([*dict.fromkeys(among)]), *_escaped(parameters)]
        return self._cursor.execute(_numbered(each), values, prepare=False).fetchall()

    def script(self, statements: str) -> None:
        # Ids sort by time only if text sorts by its bytes, as it does in SQLite.
        self._cursor.execute(re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', re.sub(r"\bBLOB\b", "BYTEA", statements)).encode())

    def clock(self) -> int:
        return int(self.value("SELECT extract(epoch FROM clock_timestamp()) * 1000000"))

    def has_table(self, name: str) -> bool:
        find = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return self.row(find, name) is not None


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return _ESCAPED.sub(lambda found: "\0" if found[1] == "0" else _ESCAPE, str(data, "utf-8"))


class _WatchedConnection(psycopg.Connection[Row]):
    """This gives up on a server that has gone, though a proxy keeps the connection open. Slow work is waited for."""

    url = ""
    backend: int | None = None

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._unless_silent(gen), *args, **kwargs)

    @property
    def is_read_only(self) -> bool:
        return "on" in map(self.info.parameter_status, ("in_hot_standby", "default_transaction_read_only"))

    def _unless_silent(self, exchange: PQGen[T]) -> PQGen[T]:
        try:
            wanted, heard, is_gone = next(exchange), time.monotonic(), False
            while True:
                if ready := (yield wanted):
                    heard, is_gone = time.monotonic(), False
                elif is_gone:  # Its answer was not on the way as we asked.
                    self.close()
                    raise psycopg.OperationalError("the server has stopped answering")
                elif time.monotonic() - heard > _SILENCE:
                    is_gone, heard = self._is_gone(), time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]

    def _is_gone(self) -> bool:
        if self.backend is None:
            return False
        try:
            with psycopg.connect(self.url, autocommit=True) as other:
                at_work = "SELECT 1 FROM pg_stat_activity WHERE pid = %s AND state NOT LIKE 'idle%%'"
                return other.execute(at_work, [self.backend]).fetchone() is None
        except psycopg.OperationalError as error:  # A server that is merely full turns us away at once.
            return isinstance(error, psycopg.errors.ConnectionTimeout)


class PostgresStore(Store):
    def __init__(self, url: str) -> None:
        try:
            url = _with_defaults(url)
            psycopg.connect(url).close()  # A pool would not say why it has none.
        except psycopg.ProgrammingError:  # Its message would quote the password.
            raise ConfigError("The database's URL is malformed: write postgresql://user:password@host/name") from None
        except psycopg.Error as error:
            raise ConfigError(f"PostgreSQL cannot be reached: {error}") from None
        self._pool: ConnectionPool[_WatchedConnection] = ConnectionPool(
            url,
            connection_class=_WatchedConnection,
            kwargs={"autocommit": True, "client_encoding": "utf8"},
            configure=partial(_configure, url),
            min_size=1,
            max_size=_MAX_CONNECTIONS,
            timeout=_CONNECT_SECONDS,
            reconnect_timeout=_CONNECT_SECONDS,  # Its pauses double, and would outlast a long outage.
            open=True,
        )
        self.migrate()

    def reading(self) -> AbstractContextManager[Sql]:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def writing(self, workspace: int | None, timeout: float = TIMEOUT) -> AbstractContextManager[Sql]:
        # Each statement after the lock must see what the last holder committed, so no snapshot is kept.
        return self._transaction(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {int(timeout * 1000)};"
            f" SELECT pg_advisory_xact_lock({_LOCK_CLASS}, {workspace or 0})"
        )

    def scrub(self, timeout: float) -> bool:
        """PostgreSQL's own vacuuming frees dead rows, and nothing that a client may do overwrites them or its log."""
        return True

    def check(self) -> None:
        with self._transaction("BEGIN") as sql:
            if sql.value("SELECT current_setting('transaction_read_only')") == "on":
                raise StoreError("PostgreSQL is read-only")

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Sql]:
        try:
            for is_last_try in (False, True):
                with self._pool.connection() as raw:  # This commits, or rolls back.
                    try:
                        raw.execute(begin.encode(), prepare=False)
                    except psycopg.OperationalError:
                        if is_last_try or not raw.closed:
                            raise
                    if is_last_try or not (raw.closed or raw.is_read_only):
                        yield _PostgresSql(raw)
                        return
                    self._pool.drain()  # After a restart or a switchover, every connection is as useless as this one.
        except (psycopg.DataError, psycopg.errors.ProgramLimitExceeded) as error:
            raise ConfigError(f"A value cannot be stored: {error.diag.message_primary or error}") from error
        except psycopg.Error as error:
            raise StoreError(f"PostgreSQL: {error}") from error


def _with_defaults(url: str) -> str:
    given = conninfo_to_dict(url)
    among_several = {"target_session_attrs": "read-write"} if "," in str(given.get("host")) else {}
    return make_conninfo("", **{**_DEFAULTS, **among_several, **given})


def _configure(url: str, raw: _WatchedConnection) -> None:
    [(raw.backend,)], raw.url = raw.execute(b"SELECT pg_backend_pid()").fetchall(), url
    raw.adapters.register_loader("text", _TextLoader)
    # A server that freezes must not keep a workspace's lock from the others.
    raw.execute(b"SET idle_in_transaction_session_timeout = %d" % (TIMEOUT * 1000))
    # The default way to compress a long value takes ten times as long. Not every build has this one.
    raw.execute(
        b"SELECT set_config(name, 'lz4', false) FROM pg_settings"
        b" WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)"
    )


def _escaped(values: Sequence[Any]) -> list[Any]:
    return [v.replace(_ESCAPE, "\uffff1").replace("\0", "\uffff0") if type(v) is str else v for v in values]


@lru_cache(maxsize=512)
def _numbered(statement: str) -> bytes:
    first, *rest = statement.split("?")
    return (first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))).encode()
