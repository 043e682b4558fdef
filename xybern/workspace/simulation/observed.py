"""A process that reports to a server decides what it only observes on a workspace in memory."""

from xybern.model.decided import Decided
from xybern.model.decision_point import WorkspaceState
from xybern.model.evaluation import Evaluation
from xybern.model.request import Context, History, Request
from xybern.workspace.commit import commit
from xybern.workspace.state import history
from xybern.workspace.workspace import Workspace

_MAX_ACTIONS = 250_000  # It then starts again, so that a long-lived process does not grow for ever.


class ObservedState:
    def __init__(self) -> None:
        self._workspace = Workspace.in_memory()
        self._committed = 0

    def history(self, request: Request) -> History:
        with self._workspace.reading() as tx:
            return history.of(tx, request)

    def commit(self, request: Request, context: Context, evaluation: Evaluation) -> Decided:
        self._committed += 1
        if self._committed % _MAX_ACTIONS == 0:
            self._workspace = Workspace.in_memory()
        with self._workspace.writing() as tx:
            decided = commit(tx, WorkspaceState(), request, context, evaluation)
            tx.entries.clear()  # Its record goes to the server's ledger instead.
        return decided
