"""A tenant is one workspace as a server holds it, with what it keeps in memory between requests."""

import asyncio

from xybern.server.decisions import Decider
from xybern.server.metrics import Metrics
from xybern.server.notifier import ChangeNotifier
from xybern.workspace.workspace import Workspace

_BATCHES_AT_ONCE = 4


class Tenant:
    def __init__(self, workspace: Workspace, offloads: bool) -> None:
        self.workspace = workspace
        self.metrics = Metrics(workspace)
        self.notifier = ChangeNotifier(workspace)
        self.decider = Decider(workspace, offloads)
        self.keyring, self.charter = self.decider.keyring, self.decider.charter
        self.batch_slots = asyncio.Semaphore(_BATCHES_AT_ONCE)  # Other batches wait undecoded, and hold no thread.
        self.signers: set[tuple[str, str]] = set()  # These agents and public keys are known to be registered.
