"""Restoring a checkpoint must not shed grants, so each one notes who was working under which.

Only when enforcing: the note is in the checkpoint's `metadata`, where the program can see it.
"""

import itertools
from functools import wraps
from typing import Any

import msgspec

from xybern.adapters import Patch, workflows
from xybern.adapters.contract import Function
from xybern.gate import active
from xybern.gate.context import SCOPE, Scope
from xybern.model.action import Hop
from xybern.model.names import agent_key

_NAME = "xybern"


class _Note(msgspec.Struct):
    chain: str
    next_step: int
    hops: dict[str, tuple[Hop, ...]]  # by agent
    holders: dict[str, list[tuple[str | None, tuple[Hop, ...]]]]  # by executor, the agents whose work it passes on


def _noting(build: Function) -> Function:
    @wraps(build)
    async def build_with_note(*args: Any, **kwargs: Any) -> Any:
        checkpoint, scope, stage = await build(*args, **kwargs), SCOPE.get(), workflows.current()
        if stage and scope.chain and scope.team and active.gate().rules.enforcing:
            next_step = next(scope.chain.steps)
            scope.chain.steps = itertools.count(next_step)
            holders = {str(key): [(s.agent, s.hops) for s in part.holders()] for key, part in stage.parts.items()}
            note = msgspec.json.encode(_Note(scope.chain.id, next_step, scope.team.hops, holders))
            checkpoint.metadata = {**checkpoint.metadata, _NAME: note.decode()}
        return checkpoint

    return build_with_note


def _reading(apply: Function) -> Function:
    @wraps(apply)
    async def apply_with_note(context: Any, /, checkpoint: Any) -> None:
        if _NAME in checkpoint.metadata:
            _restore(msgspec.json.decode(checkpoint.metadata[_NAME], type=_Note))
        await apply(context, checkpoint)

    return apply_with_note


def _restore(note: _Note) -> None:
    scope, stage = SCOPE.get(), workflows.current()
    if not (stage and scope.chain and scope.team):
        return
    if scope.chain.id != note.chain:  # a grant is counted by chain
        scope.chain.id, scope.chain.steps = note.chain, itertools.count(note.next_step)
    scope.team.hops.update(note.hops)
    for hop in itertools.chain.from_iterable(note.hops.values()):
        scope.chain.first_handed[agent_key(hop.source), agent_key(hop.target)] = hop.since
    for executor, holders in note.holders.items():
        stage.add(workflows.Stage(executor, [Scope(agent, hops) for agent, hops in holders]), [])


_CONTEXT = "agent_framework._workflows._runner_context"
HOOKS = [
    Patch(_CONTEXT, "InProcRunnerContext.build_checkpoint", _noting),
    Patch(_CONTEXT, "InProcRunnerContext.apply_checkpoint", _reading),
]
