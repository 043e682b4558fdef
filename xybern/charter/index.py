"""The index finds the entries for one agent and action, at a cost that does not grow with the Charter."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from xybern.charter.entries import ScopedEntry
from xybern.model.names import agent_key, match_key
from xybern.util.globs import GlobIndex

Found = TypeVar("Found", bound=ScopedEntry)


class Index(Generic[Found]):
    def __init__(self, entries: Sequence[Found]) -> None:
        self._entries = entries
        self._actions = GlobIndex()
        self._agents = GlobIndex()
        for number, entry in enumerate(entries):
            for pattern in entry.actions:
                self._actions.add(match_key(pattern), number)
            for pattern in entry.agents:
                self._agents.add(pattern, number)

    def find(self, agent: str, action: str) -> list[Found]:
        """Give the matching entries in their original order."""
        numbers: set[int] = set()
        if by_action := self._actions.find(match_key(action)):
            for for_agent in self._agents.find(agent_key(agent)):
                for for_action in by_action:
                    numbers |= for_agent & for_action
        return [self._entries[number] for number in sorted(numbers)]
