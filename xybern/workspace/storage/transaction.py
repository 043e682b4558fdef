"""A transaction is one workspace's view of the store."""

from xybern.model.record import Entry
from xybern.workspace.storage.secrets import Secrets, SigningKey
from xybern.workspace.storage.store import Sql, now_micros


class Transaction:
    def __init__(self, sql: Sql, workspace: int, secrets: Secrets) -> None:
        self.sql = sql
        self.workspace = workspace
        self.secrets = secrets
        self.now = now_micros()
        self.entries: list[Entry] = []  # These are appended to the ledger when the transaction commits.
        self.has_revised = False  # It has changed the workspace's state, which may yet be rolled back.
        self.next_key: SigningKey | None = None  # This signs that checkpoint, if the key is being rotated.
