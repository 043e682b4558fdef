"""A workspace in memory, on which a process that reports to a server settles what it only observes."""

from xybern.model.decision import Decision
from xybern.model.decision_point import WorkspaceState
from xybern.model.evaluation import Evaluation
from xybern.model.record import Content
from xybern.model.request import History, Request
from xybern.workspace.commit import settle
from xybern.workspace.state import history
from xybern.workspace.workspace import Workspace

_MAX_ACTIONS = 250_000  # after which it starts again, so that a long-lived process does not grow for ever


class ObservedState:
    def __init__(self) -> None:
        self._workspace = Workspace.in_memory()
        self._settled = 0

    def history(self, action: Request) -> History:
        with self._workspace.reading() as tx:
            return history.of(tx, action)

    def settle(self, action: Request, content: Content, match: Evaluation) -> Decision:
        self._settled += 1
        if self._settled % _MAX_ACTIONS == 0:
            self._workspace = Workspace.in_memory()
        with self._workspace.writing() as tx:
            decision = settle(tx, WorkspaceState(), action, content, match)
            tx.entries.clear()  # its record goes to the server's ledger instead
        return decision
