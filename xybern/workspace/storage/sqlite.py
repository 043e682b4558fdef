"""Threads, processes and forks share the store on SQLite safely."""

import os
import sqlite3
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from xybern.util import background, forks
from xybern.workspace.storage import mounts
from xybern.workspace.storage.store import TIMEOUT, Row, Sql, Store, StoreError, parts, placeholders

IN_MEMORY = ":memory:"

_FIRST_PAUSE, _LONGEST_PAUSE = 0.0001, 0.002  # These lie between tries. Most transactions are over after a few.
_READERS_TIMEOUT = 5.0  # With a write-ahead log, readers wait only for recovery after a crash.


class _SqliteSql(Sql):
    def __init__(self, path: str, durable: bool) -> None:
        self.raw = sqlite3.connect(path, timeout=_READERS_TIMEOUT, isolation_level=None, check_same_thread=False)
        try:
            self.raw.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self.raw.execute("PRAGMA fullfsync = ON")  # On macOS, a plain sync leaves data in the drive's cache.
            self.raw.execute("PRAGMA secure_delete = ON")  # What is erased must not linger in free space.
        except sqlite3.Error:
            self.raw.close()  # It would otherwise hold its lock until it is collected.
            raise

    def rows(self, statement: str, *parameters: Any) -> list[Row]:
        return self.raw.execute(statement, parameters).fetchall()

    def run(self, statement: str, *parameters: Any) -> int:
        return self.raw.execute(statement, parameters).rowcount

    def rows_among(self, statement: str, *parameters: Any, among: Sequence[Any]) -> list[Row]:
        found = []
        for part in parts(among):
            found += self.rows(statement + placeholders(part), *parameters, *part)
        return found

    def script(self, statements: str) -> None:
        statement = ""  # executescript() would commit the transaction.
        for line in statements.splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                self.raw.execute(statement)
                statement = ""

    def has_table(self, name: str) -> bool:
        return self.row("SELECT 1 FROM sqlite_master WHERE name = ?", name) is not None

    def through(self, index: str) -> str:
        return f"INDEXED BY {index}"


class _Writer(_SqliteSql):
    """This does its own waiting. SQLite's backs off to 100 ms, which lets busy processes starve a quiet one."""

    def __init__(self, path: str, durable: bool) -> None:
        super().__init__(path, durable)
        self.raw.execute("PRAGMA busy_timeout = 0")

    def run_if_free(self, statement: str) -> bool:
        try:
            self.raw.execute(statement)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True


class SqliteStore(Store):
    """`durable` syncs each commit to the disk. Without it a commit survives any crash but the machine's own."""

    def __init__(self, path: str, durable: bool = False) -> None:
        self.path = path
        self._durable = durable
        self._readers: list[_SqliteSql] = []
        self._writer: _Writer | None = None
        self._write_lock = background.RLock()
        if path != IN_MEMORY:
            _open_stores.add(self)
            self._create()
        self.migrate()

    @contextmanager
    def reading(self) -> Iterator[Sql]:
        if self.path == IN_MEMORY:  # A second connection would be a second database.
            with self.writing(None) as sql:
                yield sql
            return
        with self._errors_named():
            try:
                connection = self._readers.pop()
            except IndexError:
                connection = _SqliteSql(self.path, self._durable)
            connection.run("BEGIN")
            try:
                yield connection
            finally:
                connection.raw.rollback()
                self._readers.append(connection)

    @contextmanager
    def writing(self, workspace: int | None, timeout: float = TIMEOUT) -> Iterator[Sql]:
        for left in self._tries(timeout):
            with self._errors_named():
                if self._write_lock.acquire(timeout=left):
                    try:
                        connection = self._writer = self._writer or _Writer(self.path, self._durable)
                        if connection.run_if_free("BEGIN EXCLUSIVE"):  # With a write-ahead log, readers go on.
                            with connection.raw:  # This commits, or rolls back.
                                yield connection
                            return
                    finally:
                        self._write_lock.release()

    def scrub(self, timeout: float) -> bool:
        """The log holds earlier states of each page. Writers are kept waiting only while it is being emptied."""
        deadline = time.monotonic() + timeout
        while True:
            with self._errors_named(), closing((connection := _SqliteSql(self.path, self._durable)).raw):
                connection.run("PRAGMA busy_timeout = 50")
                if not connection.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                    return True
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)

    def close(self) -> None:
        while self._readers:
            self._readers.pop().raw.close()
        if self._write_lock.acquire(blocking=False):
            if self._writer is not None and not self._writer.raw.in_transaction:
                self._writer.raw.close()
                self._writer = None
            self._write_lock.release()

    def __del__(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # The collector may have closed the connections first.
            self.close()

    def _create(self) -> None:
        if not os.path.exists(self.path):
            # A database in use must not be opened so, since closing any descriptor of a file drops our locks on it.
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
        # A write-ahead log needs memory that all share, so two machines would corrupt it.
        journal = "DELETE" if mounts.is_on_network(self.path) else "WAL"
        for _ in self._tries(TIMEOUT):
            with self._errors_named(), closing((connection := _Writer(self.path, durable=False)).raw):
                # In a new file, this halves the writes for a batch, and adds little for one record.
                connection.run("PRAGMA page_size = 8192")
                if connection.run_if_free(f"PRAGMA journal_mode = {journal}") or journal != "WAL":
                    return  # A log can be given up only by the first to open it.

    def _tries(self, timeout: float) -> Iterator[float]:
        """Yield the time that is left. Nothing is held between tries, so forks and other green threads go on."""
        deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
        yield timeout
        while (left := deadline - time.monotonic()) > 0:
            with background.blocking():
                time.sleep(pause)
            pause = min(pause * 1.3, _LONGEST_PAUSE)
            yield left
        raise StoreError(f"{self.path}: database is locked")

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            with forks.delayed(), background.blocking():
                yield
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: {error}") from error

    def _forget_connections(self) -> None:
        """Forget a parent's connections in its child. Closing them could damage the parent's database."""
        _inherited.extend([*self._readers, self._writer])
        self._readers, self._writer, self._write_lock = [], None, background.RLock()


def _close_all() -> None:
    for store in _open_stores:
        store.close()


def _forget_all() -> None:
    for store in _open_stores:
        store._forget_connections()


_open_stores: "weakref.WeakSet[SqliteStore]" = weakref.WeakSet()
_inherited: list[_SqliteSql | None] = []
forks.before(_close_all)
forks.in_child(_forget_all)
