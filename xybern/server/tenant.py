"""One workspace as a server holds it, with what it keeps in memory between requests."""

import asyncio

from xybern.charter import Charter
from xybern.model.decision_point import WorkspaceState
from xybern.server.committer import Committer
from xybern.server.decisions import Decider
from xybern.server.metrics import Metrics
from xybern.server.notifier import ChangeNotifier
from xybern.workspace.directory.api_keys import Keyring
from xybern.workspace.storage.transaction import Transaction
from xybern.workspace.workspace import Workspace

_BATCHES_AT_ONCE = 4


class Tenant:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.metrics = Metrics(workspace)
        self.notifier = ChangeNotifier(workspace)
        self.decisions = Committer(Decider(self).decide_all)
        self.intake = asyncio.Semaphore(_BATCHES_AT_ONCE)  # the others wait undecoded, and keep no thread
        self.signers: set[tuple[str, str]] = set()  # agents and public keys that are known to be registered
        self._keyring: Keyring | None = None
        self._charter: tuple[int, Charter | None] = 0, None

    def keyring(self, tx: Transaction) -> Keyring:
        keyring, revision = self._keyring, self.workspace.state(tx).revision
        if keyring is None or keyring.revision != revision:
            keyring = self._keyring = Keyring(tx, revision)
        return keyring

    def charter(self, state: WorkspaceState) -> Charter | None:
        version, charter = self._charter
        if state.charter is not None and version != state.charter_version:
            charter = Charter.parse(state.charter, f"Charter version {state.charter_version}")
            self._charter = state.charter_version, charter
        return charter
