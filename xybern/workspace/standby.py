"""An observing program uses this while its embedded workspace cannot be opened, as on a full disk."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from xybern.exceptions import XybernError
from xybern.journal.journal import Journal
from xybern.model.decision_point import WorkspaceState
from xybern.workspace.embedded import DATABASE, EmbeddedDecisionPoint, open_embedded
from xybern.workspace.storage.store import StoreError

_RETRY_AFTER = 0.5  # This is in seconds.
_STORED_STATE = """
    SELECT mode, text, coalesce(version, 0) FROM workspaces LEFT JOIN charters ON workspace = id
    WHERE name = 'default' ORDER BY version DESC LIMIT 1
"""


class StandbyDecisionPoint:
    """This goes by the stored mode and Charter, and passes everything to the workspace once that opens."""

    def __init__(self, home: str, journal: Journal, stored: WorkspaceState) -> None:
        self._home = home
        self._journal = journal
        self._stored = stored
        self._opened: EmbeddedDecisionPoint | None = None
        self._problem, self._retry_at = "", 0.0

    def state(self) -> WorkspaceState:
        with suppress(XybernError):
            return self._open().state()
        with suppress(XybernError):  # Someone who can write to it may have changed the mode.
            self._stored = stored_state(self._home)
        return self._stored

    def sync(self) -> None:
        """There is no server to ask."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: getattr(self._open(), name)(*args, **kwargs)

    def _open(self) -> EmbeddedDecisionPoint:
        if self._opened is None and time.monotonic() >= self._retry_at:
            try:
                opened = EmbeddedDecisionPoint(open_embedded(self._home), self._home)
                opened.journal = self._journal
                self._opened = opened
            except XybernError as error:
                self._problem, self._retry_at = str(error), time.monotonic() + _RETRY_AFTER
        if self._opened is None:
            raise StoreError(self._problem)
        return self._opened


def stored_state(home: str) -> WorkspaceState:
    """Read the mode and Charter without the shared-memory file that SQLite would need room for."""
    path = Path(home, DATABASE)
    try:
        if not _size(path):
            return WorkspaceState()
        if not _size(Path(f"{path}-wal")) and not _size(Path(f"{path}-journal")):
            return _read(path, "immutable=1")
        with suppress(sqlite3.OperationalError):  # This leaves a log that no live process has open.
            return _read(path, "mode=ro")
        return _read(path, "mode=rw", "PRAGMA locking_mode = EXCLUSIVE")
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"{path}: {error}") from error


def _size(path: Path) -> int:
    try:
        return os.path.getsize(path)
    except (FileNotFoundError, NotADirectoryError):
        return 0


def _read(path: Path, how: str, *pragmas: str) -> WorkspaceState:
    with closing(sqlite3.connect(f"{path.as_uri()}?{how}", uri=True, timeout=0.5)) as database:
        for pragma in pragmas:
            database.execute(pragma)
        is_set_up = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'workspaces'").fetchone()
        row = is_set_up and database.execute(_STORED_STATE).fetchone()
    return WorkspaceState(mode=row[0], charter=row[1], charter_version=row[2]) if row else WorkspaceState()
