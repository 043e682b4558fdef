"""A store gives the workspace one dialect of SQL, and runs the migrations."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from xybern.exceptions import XybernError

Row = tuple[Any, ...]

TIMEOUT = 30.0  # A writer waits this many seconds for the lock.
_MAX_AT_ONCE = 512
_MIGRATIONS = os.path.join(os.path.dirname(__file__), "migrations")


class StoreError(XybernError):
    """The database cannot be reached, read or written."""


class Sql(ABC):
    """This is one connection, inside one transaction. Parameters are written `?`."""

    @abstractmethod
    def rows(self, statement: str, *parameters: Any) -> list[Row]: ...

    @abstractmethod
    def run(self, statement: str, *parameters: Any) -> int:
        """Run a statement, and give the number of rows changed."""

    @abstractmethod
    def rows_among(self, statement: str, *parameters: Any, among: Sequence[Any]) -> list[Row]:
        """Run a query that ends in `IN` over any number of values."""

    @abstractmethod
    def script(self, statements: str) -> None: ...

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    def insert(self, table: str, rows: Sequence[Row], on_conflict: str = "") -> None:
        for part in parts(rows):
            values = ",".join([placeholders(part[0])] * len(part))
            self.run(f"INSERT INTO {table} VALUES {values} {on_conflict}", *chain.from_iterable(part))

    def clock(self) -> int:
        """Give the time by the one clock that all who share the store can read."""
        return now_micros()

    def through(self, index: str) -> str:
        """Give the words after a table's name that choose its index, or none where the planner keeps statistics."""
        return ""

    def row(self, statement: str, *parameters: Any) -> Row | None:
        return next(iter(self.rows(statement, *parameters)), None)

    def value(self, statement: str, *parameters: Any) -> Any:
        row = self.row(statement, *parameters)
        return None if row is None else row[0]


class Store(ABC):
    @abstractmethod
    def reading(self) -> AbstractContextManager[Sql]:
        """Open a consistent view, which waits for no writer."""

    @abstractmethod
    def writing(self, workspace: int | None, timeout: float = TIMEOUT) -> AbstractContextManager[Sql]:
        """Become the only writer of this workspace; with None, the only writer of what belongs to no workspace."""

    @abstractmethod
    def scrub(self, timeout: float) -> bool:
        """Clear erased content out of the database's files. Give False if readers held on to it too long."""

    @abstractmethod
    def close(self) -> None: ...

    def check(self) -> None:
        """Raise `StoreError` unless decisions could be made."""
        with self.reading() as sql:
            sql.rows("SELECT 1 FROM workspaces LIMIT 1")

    def migrate(self) -> None:
        """Bring the schema up to date. Safe when several processes start together."""
        migrations = sorted(name for name in os.listdir(_MIGRATIONS) if name.endswith(".sql"))
        with self.reading() as sql:
            if not _missing(sql, migrations):
                return
        with self.writing(None) as sql:
            sql.script("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY);")
            for name in _missing(sql, migrations):
                with open(os.path.join(_MIGRATIONS, name), encoding="utf-8") as file:
                    sql.script(file.read())
                sql.run("INSERT INTO migrations VALUES (?)", name)


def parts(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Yield slices whose lengths are powers of two, so that few distinct statements need preparing."""
    start = 0
    while start < len(items):
        length = min(_MAX_AT_ONCE, 1 << (len(items) - start).bit_length() - 1)
        yield items[start : start + length]
        start += length


def placeholders(values: Sequence[Any]) -> str:
    return "(" + "?," * (len(values) - 1) + "?)"


def now_micros() -> int:
    """Give the time, as every table keeps it."""
    return time.time_ns() // 1000


def to_datetime(microseconds: int) -> datetime:
    return datetime.fromtimestamp(microseconds / 1e6, UTC)


def _missing(sql: Sql, migrations: list[str]) -> list[str]:
    applied = {name for (name,) in sql.rows("SELECT name FROM migrations")} if sql.has_table("migrations") else set()
    if not applied <= set(migrations):
        raise StoreError("This workspace was written by a newer version of Xybern. Upgrade to open it.")
    return [name for name in migrations if name not in applied]
