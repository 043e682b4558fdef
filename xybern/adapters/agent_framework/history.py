"""Who handed work to whom in a workflow, as far as its graph and its restored executors show."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from graphlib import TopologicalSorter
from typing import Any

from xybern.adapters.toolkit.runs import Turn, in_turn

Holders = dict[Any, list[str]]  # by executor, the agents whose work it passes on


def retrace(workflow: Any, senders: Collection[str]) -> tuple[list[Turn], Holders]:
    """`senders` are the ids of the executors whose messages have yet to be delivered."""
    start = workflow.get_start_executor()
    if hasattr(start, "_handoff_targets"):
        path = _handed_along(start, workflow.executors)
        return in_turn([each.agent.name for each in path]), {each: [each.agent.name] for each in path}
    graph = _Graph(workflow)
    turns, holders = graph.follow()
    # In a cycle, such as a group chat, the graph does not say who went first. The conversation does.
    circling = [executor for executor in holders if executor in graph.reached[executor]]
    names = {name for executor in circling if (name := _has_worked_as(executor))}
    spoken = {executor: _speakers(executor, names) for executor in circling}
    turns += in_turn(max(spoken.values(), key=len, default=[]))
    for executor, speakers in spoken.items():
        if name := _has_worked_as(executor):
            if executor.id in senders or executor._pending_agent_requests:  # the others have not heard of its turn
                turns.append((name, [speaker for speaker in speakers if speaker != name][-1:]))
        elif speakers and not hasattr(executor, "agent"):
            holders[executor] = speakers[-1:]
    return turns, holders


class _Graph:
    def __init__(self, workflow: Any) -> None:
        self._next: dict[Any, list[Any]] = defaultdict(list)
        for source, target in _edges(workflow):
            self._next[source].append(target)
        self._distance = self._distances(_entrance(workflow.get_start_executor()))
        self.reached = {
            executor: {far for near in self._next[executor] for far in self._distances(near)}
            for executor in self._distance
        }

    def follow(self) -> tuple[list[Turn], Holders]:
        """Any edge may have been taken, except one that leads back, or past an agent that has worked."""
        before: dict[Any, list[Any]] = {executor: [] for executor in self._distance}
        for source in self._distance:
            for target in self._next[source]:
                if source not in self.reached[target] or self._distance[source] < self._distance[target]:
                    before[target].append(source)
        turns: list[Turn] = []
        holders: Holders = {}
        above: dict[str, set[str]] = {}
        for executor in TopologicalSorter(before).static_order():
            offered = dict.fromkeys(name for source in before[executor] for name in holders[source])
            passed = {earlier for name in offered for earlier in above[name]}
            givers = [name for name in offered if name not in passed]
            if name := _has_worked_as(executor):
                turns.append((name, givers))
                above[name], holders[executor] = {*passed, *offered} - {name}, [name]
            else:
                holders[executor] = [] if _name(executor) else givers
        return turns, holders

    def _distances(self, start: Any) -> dict[Any, int]:
        distance, found = {start: 0}, [start]
        for executor in found:
            for target in self._next[executor]:
                if target not in distance:
                    distance[target] = distance[executor] + 1
                    found.append(target)
        return distance


def _edges(workflow: Any) -> Iterator[tuple[Any, Any]]:
    """Work enters an inner workflow at its start, and leaves through the executor that holds it."""
    executors = workflow.executors
    for edge in (edge for group in workflow.edge_groups for edge in group.edges if edge.source_id in executors):
        yield executors[edge.source_id], _entrance(executors[edge.target_id])
    for holder in executors.values():
        if inner := _inner(holder):
            yield from _edges(inner)
            yield from ((executor, holder) for executor in inner.executors.values())


def _inner(executor: Any) -> Any:
    workflow = getattr(executor, "workflow", None)
    return workflow if hasattr(workflow, "edge_groups") else None


def _entrance(executor: Any) -> Any:
    return _entrance(inner.get_start_executor()) if (inner := _inner(executor)) else executor


def _name(executor: Any) -> str | None:
    return executor.agent.name if hasattr(executor, "_pending_agent_requests") else None


def _has_worked_as(executor: Any) -> str | None:
    name = _name(executor)
    return name if name and (executor._full_conversation or executor._pending_agent_requests) else None


def _speakers(executor: Any, names: set[str]) -> list[str]:
    waits = getattr(executor, "_pending_agent_requests", None)
    messages = executor._cache if waits else getattr(executor, "_full_conversation", ())
    return [message.author_name for message in messages if message.author_name in names]


def _handed_along(start: Any, executors: dict[str, Any]) -> list[Any]:
    """An executor that hands off keeps the transfer's result until it next runs."""
    path = [start]
    for executor in path:
        results = [str(part.result) for message in executor._cache for part in message.contents if part.result]
        targets = re.findall(r"""handoff_to["']: ["'](.+?)["']}""", " ".join(results))
        path += [executors[id] for id in targets[-1:] if id in executors and executors[id] not in path]
    return path
