"""The gate, the server, a Charter's tests and replay all decide by this one procedure."""

from typing import Protocol

from xybern.model.decided import Decided
from xybern.model.decision_point import Outdated
from xybern.model.evaluation import Evaluation
from xybern.model.request import Context, Request
from xybern.util.steps import Steps


class Stages(Protocol):
    """These say where a decision finds its context, its rules and its ledger."""

    def gather(self, request: Request) -> Steps[Context]:
        """Look up what the rules will read. This may wait."""

    def evaluate(self, request: Request, context: Context) -> Evaluation:
        """Apply the rules. This may be slow, and so it holds no lock and changes nothing."""

    def commit(self, request: Request, context: Context, evaluation: Evaluation) -> Steps[Decided]:
        """Count, hold and record in one transaction, or raise `Outdated` if the context has changed."""


def decide(request: Request, stages: Stages) -> Steps[Decided]:
    """Calls that are made at once get the verdicts that they would have got in turn.

    The loop ends, because history only grows, and only by the few marks that the Charter reads.
    """
    while True:
        context = yield from stages.gather(request)
        evaluation = stages.evaluate(request, context)
        try:
            return (yield from stages.commit(request, context, evaluation))
        except Outdated:
            continue
