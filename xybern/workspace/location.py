"""Where a server's workspaces are kept: a database, and the signing key that is kept out of it."""

import os
from typing import NamedTuple

from xybern.exceptions import ConfigError
from xybern.ledger.checkpoint import BadEvidence, open_checkpoint
from xybern.ledger.keys import seed_at
from xybern.model.files import private_folder
from xybern.workspace import tree
from xybern.workspace.embedded import DATABASE, signing_seed
from xybern.workspace.sqlite import SqliteStore
from xybern.workspace.store import Store
from xybern.workspace.workspace import Workspace


class Location(NamedTuple):
    home: str
    database: str | None = None  # a URL; None for the embedded workspace's
    signing_key: str | None = None  # a file; None for the one in `home`

    def open_store(self) -> Store:
        url = self.database
        if url is None or url.startswith("sqlite:///"):
            path = url.removeprefix("sqlite:///") if url else os.path.join(self.home, DATABASE)
            try:
                private_folder(self.home)
                return SqliteStore(path, durable=True)
            except OSError as error:
                raise ConfigError(f"The database cannot be opened: {error}") from error
        if not url.startswith(("postgresql://", "postgres://")):
            raise ConfigError("--db must start with postgresql:// or sqlite:///")
        try:
            from xybern.workspace.postgres import PostgresStore
        except ImportError as error:
            raise ConfigError('PostgreSQL needs an extra. In your clone, run: pip install ".[postgres]"') from error
        return PostgresStore(url)

    def open_workspace(self, store: Store, name: str) -> Workspace:
        try:
            seed = seed_at(self.signing_key) if self.signing_key else signing_seed(self.home)
        except OSError as error:
            raise ConfigError(f"The signing key cannot be read: {error}") from error
        workspace = Workspace(store, seed, name)
        try:
            with workspace.reading() as tx:
                open_checkpoint(tree.checkpoint(tx), workspace.secrets.verifier_key)
        except BadEvidence:
            raise ConfigError(
                f"The ledger of {name} was not signed with this machine's signing key. All who share a database need"
                " the same one: copy keys/workspace.key from the first server's XYBERN_HOME, or give --signing-key."
            ) from None
        return workspace
