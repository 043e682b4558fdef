"""A server keeps its workspaces in a database, and the signing key outside it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from xybern.exceptions import ConfigError, missing_extra
from xybern.ledger.checkpoint import BadEvidence
from xybern.ledger.keys import seed_at
from xybern.util.files import private_folder
from xybern.workspace.embedded import DATABASE, signing_key_file
from xybern.workspace.ledger import tree
from xybern.workspace.storage.sqlite import SqliteStore
from xybern.workspace.storage.store import Store
from xybern.workspace.workspace import Workspace


class Location(NamedTuple):
    home: str
    database: str | None = None  # This is a URL, or None for the embedded workspace's.
    signing_key: str | None = None  # This is a file, or None for the one in `home`.

    @property
    def sqlite_file(self) -> str | None:
        if self.database is None:
            return os.path.join(self.home, DATABASE)
        return self.database.removeprefix("sqlite:///") if self.database.startswith("sqlite:///") else None

    @property
    def is_read_only(self) -> bool:
        path = self.sqlite_file
        if path is None or not os.path.exists(path):
            return False
        return not all(os.access(place, os.W_OK) for place in (path, os.path.dirname(path) or os.curdir))

    @contextmanager
    def copied(self) -> Iterator["Location"]:
        """SQLite writes even to read, and an older database is migrated, so a read-only one is read from a copy."""
        import shutil
        import tempfile

        assert self.sqlite_file is not None
        with tempfile.TemporaryDirectory(prefix="xybern-") as folder:
            for ending in ("", "-wal", "-journal"):
                with suppress(FileNotFoundError):
                    shutil.copyfile(self.sqlite_file + ending, os.path.join(folder, DATABASE + ending))
            yield Location(folder, None, self.key_file())

    def open_store(self) -> Store:
        url = self.database or ""
        if (path := self.sqlite_file) is not None:
            try:
                private_folder(self.home)
                return SqliteStore(path, durable=True)
            except OSError as error:
                raise ConfigError(f"The database cannot be opened: {error}") from error
        if not url.startswith(("postgresql://", "postgres://")):
            raise ConfigError("--db must start with postgresql:// or sqlite:///")
        try:
            from xybern.workspace.storage.postgres import PostgresStore
        except ImportError as error:
            raise missing_extra("PostgreSQL", "postgres", error) from error
        return PostgresStore(url)

    def key_file(self) -> str:
        return self.signing_key or signing_key_file(self.home)

    def open_workspace(self, store: Store, name: str) -> Workspace:
        try:
            key_file = self.key_file()
            seed = seed_at(key_file)
        except OSError as error:
            raise ConfigError(f"The signing key cannot be read: {error}") from error
        workspace = Workspace(store, seed, name, key_file)
        try:
            with workspace.reading() as tx:
                tree.signing_key(tx)
        except BadEvidence:
            raise ConfigError(
                f"The ledger of {name} was not signed with this machine's signing key. All who share a database need"
                " the same one: copy keys/workspace.key from the first server's XYBERN_HOME, or give --signing-key."
            ) from None
        return workspace
