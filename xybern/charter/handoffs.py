"""This module decides who may instruct whom, and under which grants."""

from functools import lru_cache, reduce

from msgspec import Struct

from xybern.charter.entries import Contents, Grant, Handoff, joined
from xybern.charter.sources import file_of
from xybern.model.evaluation import STRICTNESS, Evaluation
from xybern.model.names import agent_key
from xybern.model.request import Context, Hop, Request
from xybern.util.globs import GlobIndex


class Route(Struct, frozen=True):
    """This is what the Charter says of one agent handing off to another."""

    evaluation: Evaluation
    grants: tuple[Grant, ...] = ()


class Routes:
    def __init__(self, contents: Contents) -> None:
        self._entries = contents.handoffs
        self._default = Route(contents.default)
        self._targets = GlobIndex()
        for number, entry in enumerate(self._entries):
            for pattern in entry.targets:
                self._targets.add(pattern, number)
        self.between = lru_cache(maxsize=4096)(self._between)

    def naming(self, target: str) -> list[Handoff]:
        return [self._entries[number] for number in sorted(set().union(*self._targets.find(agent_key(target))))]

    def grants_above(self, request: Request) -> list[tuple[Grant, Hop]]:
        return [(grant, hop) for hop in request.hops for grant in self.between(hop.source, hop.target).grants]

    def refusal(self, request: Request, context: Context) -> Evaluation | None:
        """Say why the hand-offs above this action do not let it happen, if they do not."""
        for hop in request.hops:
            evaluation = self.between(hop.source, hop.target).evaluation
            if evaluation.verdict in ("block", "terminate"):
                return Evaluation(
                    "block", evaluation.rule, f"{hop.source} may not instruct {hop.target}: {evaluation.reason}"
                )
        if request.target is None:
            for grant, hop in self.grants_above(request):
                if objection := grant.objection(request, context, hop):
                    return Evaluation("block", grant.rule, objection)
        return None

    def _between(self, source: str, target: str) -> Route:
        entries = self.naming(target)
        admitting = [entry for entry in entries if entry.admits(agent_key(source))]
        if not entries:
            return self._default
        # Each file that guards the target must admit the source, so that none can undo another's refusal.
        files = {file_of(entry.line) for entry in admitting}
        refusals = [entry.refusal for entry in entries if file_of(entry.line) not in files]
        grants = tuple(entry.grant for entry in admitting if entry.grant)
        return Route(reduce(stricter, [*refusals, *(entry.admission for entry in admitting)]), grants)


def stricter(first: Evaluation, second: Evaluation) -> Evaluation:
    if first.verdict == second.verdict == "escalate":
        return joined(first, second)
    return max(first, second, key=lambda evaluation: STRICTNESS[evaluation.verdict])
