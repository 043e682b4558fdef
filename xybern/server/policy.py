"""A server keeps a workspace's Charter and API keys in memory until they change."""

from xybern.charter import Charter
from xybern.model.decision_point import WorkspaceState
from xybern.workspace.directory.api_keys import Keyring
from xybern.workspace.storage.transaction import Transaction
from xybern.workspace.workspace import Workspace


class ServedPolicy:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.last_known: tuple[int, Charter | None] = 0, None  # This is a Charter's version, and that Charter.
        self._keyring: Keyring | None = None

    def keyring(self, tx: Transaction) -> Keyring:
        keyring, revision = self._keyring, self.workspace.state(tx).revision
        if keyring is None or keyring.revision != revision:
            keyring = self._keyring = Keyring(tx, revision)
        return keyring

    def charter(self, state: WorkspaceState) -> Charter | None:
        version, charter = self.last_known
        if state.charter is not None and version != state.charter_version:
            charter = Charter.parse(state.charter, f"Charter version {state.charter_version}")
            self.last_known = state.charter_version, charter
        return charter
