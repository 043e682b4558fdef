"""Who may instruct whom, and under which grants."""

from functools import lru_cache, reduce

from msgspec import Struct

from xybern.charter.entries import Contents, Finding, Grant, Handoff
from xybern.model.evaluation import STRICTNESS
from xybern.model.names import agent_key
from xybern.model.request import Hop, Request
from xybern.util.globs import GlobIndex


class Route(Struct, frozen=True):
    """What the Charter says of one agent handing off to another."""

    finding: Finding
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

    def grants_above(self, action: Request) -> list[tuple[Grant, Hop]]:
        return [(grant, hop) for hop in action.hops for grant in self.between(hop.source, hop.target).grants]

    def refusal(self, action: Request) -> Finding | None:
        """Why the hand-offs above this action do not let it happen, if they do not."""
        for hop in action.hops:
            match = self.between(hop.source, hop.target).finding.match
            if match.verdict in ("block", "terminate"):
                return Finding.of("block", match.rule, f"{hop.source} may not instruct {hop.target}: {match.reason}")
        if action.target is None:
            for grant, hop in self.grants_above(action):
                if objection := grant.objection(action, hop):
                    return Finding.of("block", grant.rule, objection)
        return None

    def _between(self, source: str, target: str) -> Route:
        entries = self.naming(target)
        admitting = [entry for entry in entries if entry.admits(agent_key(source))]
        if not admitting:
            return Route(reduce(stricter, (entry.refusal for entry in entries))) if entries else self._default
        grants = tuple(entry.grant for entry in admitting if entry.grant)
        return Route(reduce(stricter, (entry.admission for entry in admitting)), grants)


def stricter(first: Finding, second: Finding) -> Finding:
    if first.match.verdict == second.match.verdict == "escalate":
        return first.joined(second)
    return max(first, second, key=lambda finding: STRICTNESS[finding.match.verdict])
