"""A workspace opens the transactions that this package's other modules work in."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from xybern.model.decision_point import WorkspaceState
from xybern.model.names import random_id
from xybern.util import background
from xybern.workspace.directory import agents
from xybern.workspace.ledger import rollups, tree
from xybern.workspace.state import controls
from xybern.workspace.storage.secrets import Secrets
from xybern.workspace.storage.sqlite import IN_MEMORY, SqliteStore
from xybern.workspace.storage.store import TIMEOUT, Store
from xybern.workspace.storage.transaction import Transaction

DEFAULT = "default"


class Workspace:
    """This is the workspace of this name, which is made if the store has none."""

    def __init__(self, store: Store, seed: bytes, name: str = DEFAULT, key_file: str | None = None) -> None:
        self.store = store
        self.name = name
        self.id, self.origin = _find_or_create(store, name)
        self.secrets = Secrets(seed, self.origin, key_file)
        self._state = WorkspaceState(revision=-1)
        self._remembering = background.Lock()

    @classmethod
    def in_memory(cls) -> "Workspace":
        return cls(SqliteStore(IN_MEMORY), os.urandom(32))

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self.store.reading() as sql:
            yield Transaction(sql, self.id, self.secrets)

    @contextmanager
    def writing(self, timeout: float = TIMEOUT) -> Iterator[Transaction]:
        """Changes and their records are committed together, under one new checkpoint."""
        with self.store.writing(self.id, timeout) as sql:
            tx = Transaction(sql, self.id, self.secrets)
            yield tx
            if tx.entries:
                agents.touch(tx, {entry.record.agent for entry in tx.entries if entry.record.agent})
                rollups.add(tx, tx.entries)
                tree.append(tx, tx.entries)

    def write_in_steps(self, step: Callable[[Transaction], bool], seconds: float) -> bool:
        """Repeat `step`, each time in a new transaction, until it says that it is done or the time is up."""
        deadline = time.monotonic() + seconds
        while True:
            with self.writing() as tx:
                is_done = step(tx)
            if is_done or time.monotonic() > deadline:
                return is_done
            time.sleep(0.005)  # Other writers get their turn.

    def state(self, tx: Transaction) -> WorkspaceState:
        """Only what has changed is read, and ended sessions are never copied, since there may be very many."""
        known = self._state
        if controls.revision(tx) == known.revision and not tx.has_revised:
            return known
        latest = controls.state(tx, since=known.revision)
        with self._remembering:
            if tx.has_revised or known is not self._state:
                return latest.with_earlier(known)
            self._state = latest.merged_into(known)
            return self._state


def exists(store: Store, name: str) -> bool:
    with store.reading() as sql:
        return sql.row("SELECT 1 FROM workspaces WHERE name = ?", name) is not None


def _find_or_create(store: Store, name: str) -> tuple[int, str]:
    find = "SELECT id, origin FROM workspaces WHERE name = ?"
    with store.reading() as sql:
        found = sql.row(find, name)
    if found is None:
        with store.writing(None) as sql:
            found = sql.row(find, name)
            if found is None:
                found = sql.value("SELECT coalesce(max(id), 0) + 1 FROM workspaces"), "xybern/" + random_id("ws", 20)
                columns = "workspaces (id, origin, name, mode, revision)"
                sql.insert(columns, [(*found, name, "observe", 0)])
    return found[0], found[1]
