"""A backup is a SQLite database with every table of a store, whatever migrations have made them."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing

from xybern.exceptions import ConfigError
from xybern.ledger.checkpoint import BadEvidence
from xybern.ledger.keys import seed_at
from xybern.model.replay import Progress
from xybern.workspace.audit import verification
from xybern.workspace.storage.sqlite import SqliteStore
from xybern.workspace.storage.store import Row, Sql, Store, StoreError, placeholders
from xybern.workspace.workspace import Workspace

_PAGE = 256  # A row may hold 1 MiB.
_SQLITE = b"SQLite format 3\0"


def save(store: Store, path: str, progress: Progress) -> int:
    """Write the store as it is at one moment, while others go on using it. Gives the number of records."""
    if os.path.lexists(path):
        raise ConfigError(f"{path} exists already. Give a new name.")
    with store.reading() as sql:
        if not sql.row("SELECT 1 FROM workspaces LIMIT 1"):
            raise ConfigError("That database holds no workspace")
    try:
        with tempfile.TemporaryDirectory(prefix=".xybern-", dir=os.path.dirname(path) or ".") as folder:
            draft = os.path.join(folder, "backup.db")
            with (
                closing(SqliteStore(draft, durable=True)) as copy,
                store.reading() as source,
                copy.writing(None) as sql,
            ):
                records = _copy(source, sql, _tables(sql), progress)
            os.replace(draft, path)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}") from error
    return records


def load(path: str, key_file: str, open_store: Callable[[], Store], progress: Progress) -> int:
    """Verify every ledger in a backup, fill an empty store from it, and give the number of records."""
    with tempfile.TemporaryDirectory(prefix="xybern-") as folder, closing(_opened(path, folder)) as backup:
        _verify(backup, key_file, progress)
        with closing(open_store()) as store, backup.reading() as source, store.writing(None) as sql:
            if sql.row("SELECT 1 FROM workspaces LIMIT 1"):
                raise ConfigError(
                    "That database holds a workspace already, since any command makes one. Load into a new --db, or a"
                    " new XYBERN_HOME that holds only keys/workspace.key."
                )
            return _copy(source, sql, _tables(source), progress)


def _opened(path: str, folder: str) -> SqliteStore:
    """Open a copy, since one from an earlier version is migrated as it is opened."""
    try:
        with open(path, "rb") as file:
            if file.read(len(_SQLITE)) != _SQLITE:
                raise ConfigError(f"{path} is not a backup that `xybern backup` made")
        return SqliteStore(shutil.copyfile(path, os.path.join(folder, "backup.db")))
    except (OSError, StoreError) as error:
        raise ConfigError(f"The backup cannot be read: {error}") from error


def _verify(backup: Store, key_file: str, progress: Progress) -> None:
    if not os.path.isfile(key_file):
        raise ConfigError(f"A backup holds no signing key. Copy keys/workspace.key from the old machine to {key_file}.")
    with backup.reading() as sql:
        names = [name for (name,) in sql.rows("SELECT name FROM workspaces")]
    if not names:
        raise ConfigError("The backup holds no workspace")
    for name in names:
        with Workspace(backup, seed_at(key_file), name, key_file).reading() as tx:
            flaw = verification.verify(tx, progress).flaw
        if flaw is not None:
            hint = f" Is {key_file} the key that it was made with?" if flaw.position is None else ""
            raise BadEvidence(f"Nothing was loaded, because the ledger of {name} does not verify. {flaw.message}{hint}")


def _tables(sqlite: Sql) -> dict[str, tuple[list[str], list[str]]]:
    """Give each table's columns, and those of its primary key."""
    find = "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'migrations' AND name NOT LIKE 'sqlite%'"
    tables = {}
    for (table,) in sqlite.rows(find):
        columns = sqlite.rows("SELECT name, pk FROM pragma_table_info(?) ORDER BY pk", table)
        tables[_quoted(table)] = [_quoted(name) for name, _ in columns], [_quoted(name) for name, pk in columns if pk]
    return tables


def _copy(source: Sql, target: Sql, tables: dict[str, tuple[list[str], list[str]]], progress: Progress) -> int:
    done, total = 0, sum(source.value(f"SELECT count(*) FROM {table}") for table in tables)
    for table, (columns, key) in tables.items():
        target.run(f"DELETE FROM {table}")  # A migration may have put rows there.
        for rows in _pages(source, table, columns, key):
            target.insert(f"{table} ({', '.join(columns)})", rows)
            progress(done := done + len(rows), total)
    return int(source.value("SELECT count(*) FROM ledger"))


def _pages(source: Sql, table: str, columns: list[str], key: list[str]) -> Iterator[list[Row]]:
    """The key's columns come last among `columns`."""
    select, order = f"SELECT {', '.join(columns)} FROM {table}", ", ".join(key)
    if not key:
        yield source.rows(select)
        return
    rows = source.rows(f"{select} ORDER BY {order} LIMIT {_PAGE}")
    while rows:
        yield rows
        last = rows[-1][-len(key) :]
        rows = source.rows(f"{select} WHERE ({order}) > {placeholders(last)} ORDER BY {order} LIMIT {_PAGE}", *last)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
