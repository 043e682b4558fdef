"""A chain's decisions form a tree, in which each hand-off has beneath it what was done under it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xybern.decision import Decision

DEEPEST = 6  # Agents that pass work back and forth would otherwise be indented off the page.


class Branch(NamedTuple):
    decision: Decision
    grants: Sequence[object]
    beneath: list["Branch"]


def tree(decisions: list[Decision], grants: Mapping[str | None, Sequence[object]]) -> list[Branch]:
    """`decisions` are oldest first."""
    roots: list[Branch] = []
    places: dict[str | None, tuple[list[Branch], int]] = defaultdict(lambda: (roots, 0))  # The key is a hand-off's id.
    for decision in decisions:
        branch = Branch(decision, grants.get(decision.id, ()), [])
        siblings, depth = places[decision.handoff_id]
        siblings.append(branch)
        places[decision.id] = (branch.beneath, depth + 1) if depth < DEEPEST else (siblings, depth)
    return roots
