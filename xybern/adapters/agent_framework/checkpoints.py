"""Restoring a checkpoint puts each agent back under its grants. A bookmark goes in the checkpoint's `metadata`."""

from functools import wraps
from typing import Any

from xybern.adapters import Function, Guard, Patch
from xybern.adapters.agent_framework import history
from xybern.adapters.toolkit.runs import BOOKMARK, SCOPE, Scope, agent_key, bookmark, recall, restore, workflows


def _marking(build: Function) -> Function:
    @wraps(build)
    async def build_with_bookmark(*args: Any, **kwargs: Any) -> Any:
        checkpoint, stage = await build(*args, **kwargs), workflows.current()
        if stage and (mark := bookmark(SCOPE.get(), {str(key): part.holders() for key, part in stage.parts.items()})):
            checkpoint.metadata = checkpoint.metadata | mark
        return checkpoint

    return build_with_bookmark


def _restore(context: Any, /, checkpoint: Any) -> None:
    scope, stage = SCOPE.get(), workflows.current()
    if not (stage and scope.chain and scope.team):
        return
    if BOOKMARK in checkpoint.metadata:
        holders = restore(checkpoint.metadata[BOOKMARK], scope.chain, scope.team)
    elif stage.subject is not None and stage.subject._runner.context is context:  # and not an inner workflow's
        turns, names = history.retrace(stage.subject, checkpoint.messages)
        under = recall(turns, scope)
        scope.team.hops.update(under)
        holders = {
            executor.id: [Scope(name, under.get(agent_key(name), scope.hops)) for name in agents]
            for executor, agents in names.items()
        }
    else:
        return
    for part, scopes in holders.items():
        stage.add(workflows.Stage(part, scopes), [])


_CONTEXT = "agent_framework._workflows._runner_context"
HOOKS: list[Guard | Patch] = [
    Patch(_CONTEXT, "InProcRunnerContext.build_checkpoint", _marking),
    Guard(_CONTEXT, "InProcRunnerContext.apply_checkpoint", _restore),
]
