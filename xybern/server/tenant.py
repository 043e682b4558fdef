"""One workspace as a server holds it, with what it keeps in memory between requests."""

import asyncio

from xybern.charter import Charter
from xybern.model.decision_point import Standing
from xybern.server.committer import Committer
from xybern.server.decisions import Decider
from xybern.server.metrics import Metrics
from xybern.server.notifier import Lookout
from xybern.workspace.directory.api_keys import Keyring
from xybern.workspace.storage.transaction import Transaction
from xybern.workspace.workspace import Workspace

_BATCHES_AT_ONCE = 4


class Tenant:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.metrics = Metrics(workspace)
        self.lookout = Lookout(workspace)
        self.decisions = Committer(Decider(self).decide_all)
        self.intake = asyncio.Semaphore(_BATCHES_AT_ONCE)  # the others wait undecoded, and keep no thread
        self.signers: set[tuple[str, str]] = set()  # agents and public keys that are known to be registered
        self._keyring: Keyring | None = None
        self._charter: tuple[int, Charter | None] = 0, None

    def keyring(self, tx: Transaction) -> Keyring:
        keyring, revision = self._keyring, self.workspace.standing(tx).revision
        if keyring is None or keyring.revision != revision:
            keyring = self._keyring = Keyring(tx, revision)
        return keyring

    def charter(self, standing: Standing) -> Charter | None:
        version, charter = self._charter
        if standing.charter is not None and version != standing.charter_version:
            charter = Charter.parse(standing.charter, f"Charter version {standing.charter_version}")
            self._charter = standing.charter_version, charter
        return charter
