"""Workflows pass one agent's work to the next with no tool. Each part of one is a stage, which knows whose work it has.

Stages nest, and each is the `Scope.state` of an unnamed run, so plain code between two agents hides no hand-off.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from xybern.gate.blocks import runner
from xybern.gate.calls import AgentRun
from xybern.gate.context import SCOPE, Scope


class Stage:
    def __init__(self, key: Hashable, given: Sequence[Scope], subject: Any = None, side_by_side: bool = False) -> None:
        self.key = key
        self.given = given  # the agents whose work it starts from
        self.subject = subject  # whatever the adapter needs to work out what follows what in it
        self.parts: dict[Hashable, Stage] = {}  # the latest run of each, oldest first
        self.goes_on: Callable[[], bool] | None = None  # for one whose work outlasts the call that started it
        self._before: list[Stage] = []  # the parts that it follows, until it ends
        self._side_by_side = side_by_side
        self._last: list[Stage] = []  # the parts that nothing has followed yet
        self._worker: object = runner()  # None once it has ended
        self._lock = threading.Lock()

    def holders(self) -> Sequence[Scope]:
        """The agents whose work it passes on."""
        return _holders(self._last) or self.given

    def leading_to(self, key: Hashable, follows: Iterable[Hashable] | None) -> list[Stage]:
        if follows is None:
            # One that is still running elsewhere is beside it, so failing any other, both follow the same parts.
            last = [] if self._side_by_side else self._last
            theirs = [before for part in last for before in part._before]  # read first, since they may end
            return [part for part in last if not part._is_elsewhere()] or theirs
        with self._lock:
            parts, named = list(self.parts.values()), set(follows)
        since = next((index for index, part in enumerate(parts) if part.key == key), 0)
        # In a cycle, only those that have run since its last turn.
        return [p for p in parts[since:] if p.key in named] or [p for p in parts if p.key in named]

    def add(self, part: Stage, before: list[Stage]) -> None:
        with self._lock:
            earlier = self.parts.pop(part.key, None) if part.key is not None else None
            self.parts[part.key], part._before = part, before
            self._last = [last for last in self._last if last not in before and last is not earlier] + [part]

    def end(self, _: object) -> None:
        self._worker = None
        if self.goes_on is None:
            self._before = []

    def _is_elsewhere(self) -> bool:
        return self.goes_on() if self.goes_on else self._worker not in (None, runner())


def current() -> Stage | None:
    """This gives the stage directly round this code."""
    state = SCOPE.get().state
    return state if isinstance(state, Stage) else None


def as_stage(
    run: AgentRun,
    key: Hashable = None,
    follows: Iterable[Hashable] | None = None,
    side_by_side: bool = False,
    subject: Any = None,
    given: Sequence[Scope] = (),
) -> AgentRun:
    """Make an unnamed run a workflow, or a part of one.

    It `follows` the parts with those keys, or by default whichever have just ended. Its own parts follow each other
    in the same way, unless they run `side_by_side`. One that is resumed is `given` the agents that it had got to.
    """
    outer = current()
    before = outer.leading_to(key, follows) if outer else []
    stage = Stage(key, given or _holders(before) or (outer.given if outer else ()), subject, side_by_side)

    def begin(scope: Scope) -> Stage:
        if isinstance(scope.state, Stage):  # a paused workflow that goes on
            return scope.state
        if outer is not None:
            outer.add(stage, before)
        return stage

    run.begin, run.ending = begin, stage.end
    return run


def as_agent(
    run: AgentRun, key: Hashable = None, follows: Iterable[Hashable] | None = None, subject: Any = None
) -> AgentRun:
    """If it is a part of a workflow, the agent is handed work by those that went before."""
    if (outer := current()) is not None:
        before = outer.leading_to(key, follows)
        run.after = _holders(before) or outer.given
        stage = Stage(key, (), subject)

        def begin(scope: Scope) -> None:
            stage.given = [scope] if scope.agent is not None else []
            outer.add(stage, before)

        run.begin, run.ending = begin, stage.end
    return run


def _holders(stages: Iterable[Stage]) -> list[Scope]:
    return list({(scope.agent, scope.hops): scope for stage in stages for scope in stage.holders()}.values())
