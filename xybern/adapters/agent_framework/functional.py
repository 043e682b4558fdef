"""A functional workflow resumes by running again, where a finished `@step` gives its result without its agents.

So each step is a stage, and whose work it passed on is kept with its result.
"""

from collections.abc import Sequence
from functools import partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

from xybern.adapters import AgentRun, Function, Guard, Patch
from xybern.adapters.agent_framework.messages import request_in
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded
from xybern.adapters.toolkit.runs import BOOKMARK, SCOPE, Scope, agent_key, bookmark, recall, restore, workflows


class _FinishedRun(dict[str, Sequence[Scope]]):
    """This is the subject of a run's stages: the holders of each step's work, by the key of its result."""


_last_runs: WeakKeyDictionary[Any, tuple[Scope, _FinishedRun]] = WeakKeyDictionary()  # by workflow


def _finished() -> _FinishedRun | None:
    subject = getattr(workflows.current(), "subject", None)
    return subject if isinstance(subject, _FinishedRun) else None


def _read_run(
    workflow: Any, /, message: Any = None, *, responses: Any = None, checkpoint_id: Any = None, **_: Any
) -> AgentRun:
    earlier = _last_runs.get(workflow) if responses and checkpoint_id is None else None
    saved, finished = earlier or (None, _FinishedRun())
    run = workflows.as_stage(AgentRun(None, request=partial(request_in, message), saved=saved), subject=finished)
    begin_stage = run.begin
    assert begin_stage is not None

    def begin(scope: Scope) -> Any:
        _last_runs[workflow] = Scope(chain=scope.chain, team=scope.team), finished
        return begin_stage(scope)

    run.begin = begin
    return run


def _read_step(*_: Any, **__: Any) -> AgentRun | None:
    finished = _finished()
    return None if finished is None else workflows.as_stage(AgentRun(None), subject=finished)


def _note_result(context: Any, /, key: Any, *_: Any, **__: Any) -> None:
    if (finished := _finished()) is not None and (stage := workflows.current()):
        finished[str(key)] = [Scope(holder.agent, holder.hops) for holder in stage.holders()]


def _replay_result(context: Any, /, key: Any) -> None:
    finished, stage = _finished(), workflows.current()
    if finished is None or stage is None or key not in context._step_cache:
        return
    if str(key) not in finished:  # it was saved while observing, so only the result can say who made it
        authors = [message.author_name for message in getattr(context._step_cache[key], "messages", ())]
        finished[str(key)] = _passed_on(stage.given, authors[-1]) if authors and authors[-1] else stage.given
    stage.given = finished[str(key)]


def _passed_on(givers: Sequence[Scope], agent: str) -> list[Scope]:
    known = {agent_key(giver.agent or ""): giver.hops for giver in givers}
    turn = agent, [giver.agent or "" for giver in givers]
    return [Scope(agent, recall([turn], SCOPE.get(), known)[agent_key(agent)])]


def _restore(checkpoint: Any) -> None:
    scope, finished = SCOPE.get(), _finished()
    if BOOKMARK in checkpoint.metadata and finished is not None and scope.chain and scope.team:
        finished.update(restore(checkpoint.metadata[BOOKMARK], scope.chain, scope.team))


_restored = guarded(lambda checkpoint: checkpoint, InterceptionPoint(_restore, "agent-framework"))


class _Bookmarking:
    """This stands between a run and the program's checkpoint storage."""

    def __init__(self, storage: Any) -> None:
        self._storage = storage

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)

    async def save(self, checkpoint: Any) -> Any:
        checkpoint.metadata = checkpoint.metadata | bookmark(SCOPE.get(), _finished() or {})
        return await self._storage.save(checkpoint)

    async def load(self, checkpoint_id: str) -> Any:
        return _restored(await self._storage.load(checkpoint_id))


def _bookmarking(run: Function) -> Function:
    @wraps(run)
    def run_with_bookmarks(workflow: Any, /, *args: Any, checkpoint_storage: Any = None, **options: Any) -> Any:
        storage = checkpoint_storage or workflow._checkpoint_storage
        return run(workflow, *args, checkpoint_storage=None if storage is None else _Bookmarking(storage), **options)

    return run_with_bookmarks


_MODULE = "agent_framework._workflows._functional"
HOOKS: list[Guard | Patch] = [
    Guard(_MODULE, "FunctionalWorkflow._run_core", _read_run, optional=True),
    Patch(_MODULE, "FunctionalWorkflow._run_core", _bookmarking, optional=True),
    Guard(_MODULE, "StepWrapper.__call__", _read_step, optional=True),
    Guard(_MODULE, "RunContext._set_cached_result", _note_result, optional=True),
    Guard(_MODULE, "RunContext._get_cached_result", _replay_result, optional=True),
]
