"""A chain's decisions as a tree, in which each hand-off has beneath it what was done under it."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from xybern.charter import Charter
from xybern.model.decision import Decision
from xybern.workspace import controls, records, usage
from xybern.workspace.transaction import Transaction
from xybern.workspace.usage import GrantUse

_DEEPEST = 6  # agents that pass work back and forth would otherwise march off the page

_loaded = lru_cache(maxsize=4)(Charter.parse)


class Branch(NamedTuple):
    decision: Decision
    grants: list[GrantUse]
    beneath: list["Branch"]


def tree(tx: Transaction, decisions: list[Decision]) -> list[Branch]:
    """`decisions` are oldest first."""
    charter = _charter_at(tx, decisions[0])
    roots: list[Branch] = []
    places: dict[str | None, tuple[list[Branch], int]] = defaultdict(lambda: (roots, 0))  # by hand-off
    for decision in decisions:
        grants = usage.of_grants(tx, charter, decision) if charter and records.hands_over(decision) else []
        branch = Branch(decision, grants, [])
        siblings, depth = places[decision.handoff_id]
        siblings.append(branch)
        places[decision.id] = (branch.beneath, depth + 1) if depth < _DEEPEST else (siblings, depth)
    return roots


def _charter_at(tx: Transaction, decision: Decision) -> Charter | None:
    assert decision.time is not None
    versions = [each.version for each in controls.charter_history(tx) if each.applied <= decision.time]
    return _loaded(controls.charter_text(tx, versions[-1])) if versions else None
