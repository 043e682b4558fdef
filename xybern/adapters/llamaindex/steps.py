"""In the program's own `Workflow`, a step is handed work by the agents behind the events that it takes."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import wraps
from typing import Any
from weakref import finalize

from xybern.adapters import AgentRun, Function, Guard, Patch
from xybern.adapters.llamaindex import contexts
from xybern.adapters.toolkit.calls import kinds_of
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded
from xybern.adapters.toolkit.runs import SCOPE, Scope, text_of, workflows

# By the id() of a living event: the step that sent it, and the agents whose work it carries.
_origins: dict[int, tuple[object, Sequence[Scope]]] = {}
_STEP = object()  # the subject of a step's stage
_STEP_SITE = InterceptionPoint(lambda name, events, _: _read_step(name, events), "llamaindex")


def guard_run(run: Function, point: InterceptionPoint) -> Function:
    """`run` only starts the work, so its stage lasts until the handler is done."""

    @wraps(run)
    def start(workflow: Any, /, *args: Any, **kwargs: Any) -> Any:
        handler, stage = run(workflow, *args, **kwargs), workflows.current()
        if stage is not None and getattr(stage.subject, "workflow", stage.subject) is workflow:
            stage.goes_on = lambda: not handler.is_done()
            contexts.note_run(handler.ctx, SCOPE.get())
        return handler

    return guarded(start, point)


def _read_workflow(workflow: Any, /, *args: Any, **inputs: Any) -> AgentRun | None:
    if kinds_of(workflow) & {"BaseWorkflowAgent", "AgentWorkflow"}:
        return None
    run = AgentRun(None, request=lambda: text_of([text for text in inputs.values() if isinstance(text, str)]))
    past = contexts.Past([*args, inputs.get("ctx")])
    return workflows.as_stage(run, subject=workflow, given=past.holders if past.resume(run) else ())


def _read_step(name: str, events: list[Any]) -> AgentRun:
    """An event from outside, such as a person's answer, goes on from wherever the workflow has got to."""
    senders = [_origins[id(event)][0] for event in events if id(event) in _origins]
    starts = "StartEvent" in kinds_of(events[0])
    return workflows.as_stage(AgentRun(None), name, senders if senders or starts else None, subject=_STEP)


def _step() -> workflows.Stage | None:
    stage = workflows.current()
    return stage if stage is not None and stage.subject is _STEP else None


def _take(events: Iterable[Any]) -> None:
    """A step may have run many times, so it is the event that says whose work this is."""
    origins = [_origins[id(event)] for event in events if id(event) in _origins]
    if origins and (step := _step()):
        step.given = list({(s.agent, s.hops): s for _, holders in origins for s in holders}.values())


def _send(sent: Any) -> Any:
    if step := _step():
        for event in sent if isinstance(sent, list) else [sent]:
            if hasattr(event, "model_dump"):
                finalize(event, _origins.pop, id(event), None)
                _origins[id(event)] = step.key, step.holders()
    return sent


def _run_step(name: str, events: list[Any], step: Function) -> Any:
    _take(events)
    return _send(step())


async def _arun_step(name: str, events: list[Any], step: Function) -> Any:
    _take(events)
    return _send(await step())


def _staging(bind: Function) -> Function:
    """`bind` gives a step its arguments."""
    run, arun = guarded(_run_step, _STEP_SITE), guarded(_arun_step, _STEP_SITE)

    @wraps(bind)
    async def bind_as_stage(*args: Any, **parts: Any) -> Any:
        step, stage = await bind(*args, **parts), workflows.current()
        if stage is None or "event" not in parts or stage.subject is not parts.get("workflow", _STEP):
            return step
        gathered = [event for events in (parts.get("collection_events") or {}).values() for event in events]
        events = [parts["event"], *(parts.get("collected_events") or {}).values(), *gathered]
        staged = arun if asyncio.iscoroutinefunction(step.func) else run
        return lambda: staged(step.func.__name__, events, step)

    return bind_as_stage


def _sending(send: Function) -> Function:
    @wraps(send)
    def note_and_send(context: Any, /, message: Any, *args: Any, **kwargs: Any) -> Any:
        return send(context, _send(message), *args, **kwargs)

    return note_and_send


def _collecting(collect: Function) -> Function:
    @wraps(collect)
    def collect_and_take(*args: Any, **kwargs: Any) -> Any:
        events = collect(*args, **kwargs)
        _take(events or ())
        return events

    return collect_and_take


HOOKS: list[Guard | Patch] = [
    Guard("workflows.workflow", "Workflow.run", _read_workflow, wrap=guard_run),
    # Without it, each agent follows whichever ended last.
    Patch("workflows.runtime.types.step_function", "partial", _staging, optional=True),
    Patch("workflows.context.context", "Context.send_event", _sending),
    Patch("workflows.context.context", "Context.collect_events", _collecting),
]
