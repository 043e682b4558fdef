"""Nothing in a graph says "hand-off", so each run has a tracker of which agents ran in it, and when."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from xybern.adapters.toolkit.guards import in_asyncio
from xybern.adapters.toolkit.runs import Scope

_ticks = count()


class NodeRun:
    """A node runs an agent, or a subgraph which stands for whichever agents ran last in it."""

    def __init__(self, step: int, node: str, task: str) -> None:
        self.step, self.node, self.task = step, node, task
        self.scope: Scope | None = None  # None for such a subgraph
        self.tracker: RunTracker | None = None
        self.failed = False
        self.strand = id(sys.modules["asyncio"].current_task()) if in_asyncio() else threading.get_ident()
        self.began = next(_ticks)
        self.ended: int | None = None

    def end(self, failed: bool) -> None:
        self.ended, self.failed = next(_ticks), failed

    def scopes(self) -> list[Scope]:
        if self.scope is not None:
            return [self.scope]
        # The agents of a failed attempt do not instruct its retry.
        return [] if self.tracker is None or self.failed else self.tracker.last()


class RunTracker:
    def __init__(self, graph: Any, in_agent: bool, resumed: bool) -> None:
        builder = getattr(graph, "builder", None)
        self._joins = {(start, end) for starts, end in getattr(builder, "waiting_edges", ()) for start in starts}
        self._edges: set[tuple[str, str]] = self._joins.union(getattr(builder, "edges", ()))
        self._graph = id(graph)
        self._nodes: Mapping[str, Any] = getattr(graph, "nodes", {})
        self._builder: Any = builder
        self._in_agent = in_agent
        self._turns: dict[NodeRun, None] = {}  # changed only in place, since nodes run in threads
        self.resumed_blind = resumed  # in a new process, which knows only what the ledger and the messages say

    def note(self, turn: NodeRun, scope: Scope | None, tracker: RunTracker) -> None:
        """Each node's latest two steps are kept."""
        turns = list(self._turns)
        earlier = [old for old in turns if old.node == turn.node and old.step < turn.step]
        undone = [old for old in turns if old.step > turn.step]  # by a retry from the start
        for old in {*earlier, *undone}.difference(_of_last_step(earlier)):
            self._turns.pop(old, None)
        turn.scope, turn.tracker = scope, tracker
        self._turns[turn] = None
        if scope is not None:
            self.resumed_blind = False

    def left_by(self, graph: Any, new: NodeRun) -> RunTracker | None:
        """A retry takes its failed attempt's tracker, since it may go on from a checkpoint, past some agents."""
        trackers = [turn.tracker for turn in list(self._turns) if turn.failed and turn.task == new.task]
        return next((tracker for tracker in trackers if tracker is not None and tracker._graph == id(graph)), None)

    def sources(self, new: NodeRun) -> list[Scope]:
        """This gives who passes control to this run, which is nobody if the enclosing agent's own code does."""
        turns = self._taken()
        # What runs side by side, in one node or in two branches, does not instruct the other.
        same_node = [t for t in turns if t.task == new.task and (t.ended is not None or t.strand == new.strand)]
        if same_node and not self._in_agent:
            return _final_scopes(same_node)
        turns = [turn for turn in turns if turn.step < new.step]
        linked = self._linked(new, turns)
        latest = [turn for turn in _of_last_step(turns) if not self._in_agent or turn.step == new.step - 1]
        others = [turn for turn in latest if not (linked and self._leads_elsewhere(turn.node, new.node))]
        return _final_scopes(dict.fromkeys([*linked, *others]))

    def graphs_before(self, node: str) -> Iterator[Any]:
        """The subgraphs from which any declared way leads to this node, past nodes that hold none."""
        ways = set(self._edges)
        for start, spec in getattr(self._builder, "nodes", {}).items():
            branches = self._builder.branches.get(start, {}).values()
            ends = [*(spec.ends or ()), *(end for branch in branches for end in (branch.ends or {}).values())]
            ways.update((start, end) for end in ends)
        places = [node]
        for place in places:
            for start in sorted({start for start, end in ways if end == place}.difference(places)):
                subgraphs = getattr(self._nodes.get(start), "subgraphs", ())
                yield from subgraphs
                places += [] if subgraphs else [start]

    def first_in_swarm(self) -> list[str]:
        """This gives the default agent, which only the swarm's router knows."""
        router = getattr(self._builder, "branches", {}).get("__start__", {}).get("route_to_active_agent")
        enclosed = inspect.getclosurevars(router.path.func).nonlocals if router else {}
        return [enclosed["default_active_agent"]] if "default_active_agent" in enclosed else []

    def last(self) -> list[Scope]:
        return _final_scopes(_of_last_step(self._taken()))

    def _taken(self) -> list[NodeRun]:
        return [turn for turn in list(self._turns) if turn.scopes()]

    def _linked(self, new: NodeRun, turns: list[NodeRun]) -> list[NodeRun]:
        """This follows fixed edges back, past nodes with no agent. An edge takes one step, and a join any number."""
        linked, seen, places = [], {new.node}, [(new.node, new.step, False)]
        for node, step, joined in places if turns else ():
            for start in sorted(start for start, end in self._edges if end == node):
                waits = joined or (start, node) in self._joins
                if taken := _of_last_step([turn for turn in turns if turn.node == start and turn.step < step]):
                    linked += taken if waits or taken[0].step == step - 1 else []
                elif not self._in_agent and start not in seen:
                    seen.add(start)
                    places.append((start, step - 1, waits))
        return linked

    def _leads_elsewhere(self, start: str, node: str) -> bool:
        ends = {end for source, end in self._edges if source == start}
        return bool(ends) and node not in ends


def _of_last_step(turns: list[NodeRun]) -> list[NodeRun]:
    last = max((turn.step for turn in turns), default=None)
    return [turn for turn in turns if turn.step == last]


def _final_scopes(turns: Iterable[NodeRun]) -> list[Scope]:
    """This gives the runs of each task that no other began after."""
    ordered = sorted(turns, key=lambda turn: turn.began)
    last_began = {turn.task: turn.began for turn in ordered}
    final = (turn for turn in ordered if turn.ended is None or turn.ended > last_began[turn.task])
    return [scope for turn in final for scope in turn.scopes()]
