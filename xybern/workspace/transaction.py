"""One workspace's view of the store, for the length of one transaction."""

import time

from xybern.model.record import Entry
from xybern.workspace.secrets import Secrets, SigningKey
from xybern.workspace.store import Sql


class Transaction:
    def __init__(self, sql: Sql, workspace: int, secrets: Secrets) -> None:
        self.sql = sql
        self.workspace = workspace
        self.secrets = secrets
        self.now = time.time_ns() // 1000
        self.entries: list[Entry] = []  # appended to the ledger when the transaction commits
        self.next_key: SigningKey | None = None  # signs that checkpoint, if the key is being rotated
