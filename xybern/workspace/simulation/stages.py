"""On a scratch workspace, the stages of a decision wait for nothing and ask nobody."""

from msgspec.structs import replace

from xybern.charter import Charter
from xybern.model.decided import Decided, entry_of
from xybern.model.decision_point import WorkspaceState
from xybern.model.evaluation import Evaluation
from xybern.model.request import NO_CONTEXT, Context, Request
from xybern.util.steps import Steps, at_once
from xybern.workspace.commit import commit
from xybern.workspace.state import history
from xybern.workspace.storage.transaction import Transaction


class SimulatedStages:
    """`state` has the stops that apply. A request that ends its session does not add to them by itself."""

    def __init__(self, charter: Charter, tx: Transaction) -> None:
        self.state = WorkspaceState()
        self.given = NO_CONTEXT  # A record or a test supplies these facts and answers.
        self.noted: Evaluation | None = None  # The same Charter has already given this verdict.
        self._charter = charter
        self._tx = tx

    def context(self, request: Request) -> Context:
        reads_history = self._charter.reads_history(request)
        return replace(self.given, history=history.of(self._tx, request)) if reads_history else self.given

    def gather(self, request: Request) -> Steps[Context]:
        return at_once(self.context(request))

    def evaluate(self, request: Request, context: Context) -> Evaluation:
        return self.state.stop(request) or self.noted or self._charter.evaluate(request, context)

    def commit(self, request: Request, context: Context, evaluation: Evaluation) -> Steps[Decided]:
        if not evaluation.needs_workspace(request.enforced):
            return at_once(Decided(request, context, evaluation, entry_of(request, evaluation)))
        self._tx.now = round(request.time * 1e6)
        decided = commit(self._tx, self.state, request, context, evaluation)
        self._tx.entries.clear()
        return at_once(decided)
