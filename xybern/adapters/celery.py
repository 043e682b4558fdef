"""In Celery, a task is an action and a session, in the chain of whoever queued it.

Each task's own `run` is guarded, outside its automatic retries: a worker calls that directly, never `Task.__call__`.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial, wraps
from typing import Any
from weakref import WeakSet

from msgspec.structs import replace

from xybern.adapters import Adapter, Ending, Function, Guard, Patch, Tool, ToolCall
from xybern.adapters.toolkit.calls import FunctionSignature, clean_text
from xybern.adapters.toolkit.guards import InterceptionPoint, active, guarded
from xybern.adapters.toolkit.runs import SCOPE, Chain, ChainState, Origin, Scope, Session, carried_on, within

_HEADER = "xybern"  # It takes a chain through the broker, and never holds the person's request.

_guarded: WeakSet[Any] = WeakSet()
_builders: WeakSet[Function] = WeakSet()  # ours, which a module imported later gets ready-made


def _is_action(task: Any) -> bool:
    """Celery's own tasks only move others along. A name does not tell, since anyone may use theirs."""
    return bool(task.name) and task.__module__ != "celery.app.builtins"


def _guard(task: Any) -> None:
    if task not in _guarded and _is_action(task):
        _guarded.add(task)
        task.run = guarded(task.run, InterceptionPoint(partial(_read, task, FunctionSignature(task.run)), "celery"))
        _register(task)


def _register(task: Any) -> None:
    gate = active.gate()
    if gate.registry.covers("celery"):
        gate.registry.register(gate.settings.agent, "celery", {task.name: partial(_describe, task)})


def _describe(task: Any) -> Tool:
    return Tool(task.name, inspect.getdoc(task), FunctionSignature(task.run).schema())


def _read(task: Any, signature: FunctionSignature, /, *args: Any, **kwargs: Any) -> ToolCall:
    if isinstance(damage := SCOPE.get().state, Exception):
        raise damage
    return ToolCall(
        task.name,
        signature.arguments(args, kwargs),
        describe=partial(_describe, task),
        rebuild=partial(signature.rebuild, args, kwargs),
        hands_off=False,
        ending=_ending,
    )


def _read_call(task: Any, /, *args: Any, **kwargs: Any) -> ToolCall | None:
    """This is only for a task whose body is its `__call__`."""
    if not _is_action(task) or type(task).run is not sys.modules["celery.app.task"].Task.run:
        return None
    call = _read(task, FunctionSignature(task.__call__), *args, **kwargs)
    call.rebuild = None
    return call


def _ending(end: Any) -> Ending | None:
    """A task that replaces itself, or sets its own state, ends by raising."""
    return "ran" if isinstance(end, Exception) and type(end).__name__ == "Ignore" else None


def _guarding_after(add_retries: Function) -> Function:
    @wraps(add_retries)
    def add_and_guard(task: Any, /, **options: Any) -> None:
        add_retries(task, **options)
        _guard(task)

    return add_and_guard


def _guarding_before(call: Function) -> Function:
    """This is for an instance of a task's class that was never registered."""

    @wraps(call)
    def guard_and_call(task: Any, /, *args: Any, **kwargs: Any) -> Any:
        _guard(task)
        return call(task, *args, **kwargs)

    return guard_and_call


def _tracing(build_tracer: Function) -> Function:
    """The scope encloses the whole of a tracer, because it queues a task's callbacks after the task has returned."""
    if build_tracer in _builders:
        return build_tracer

    @wraps(build_tracer)
    def build(name: str, task: Any, *args: Any, **kwargs: Any) -> Function:
        _guard(task)
        trace = build_tracer(name, task, *args, **kwargs)

        def trace_in_scope(uuid: str, args: Any, kwargs: Any, request: Any = None) -> Any:
            request = dict(request or {})
            with _scope_of(uuid, request):
                return trace(uuid, args, kwargs, request)

        return trace_in_scope

    _builders.add(build)
    for task in _existing_tasks():  # in a worker that connects late, as from worker_process_init
        if task.__trace__ is not None:
            hostname = inspect.getclosurevars(task.__trace__).nonlocals.get("hostname")
            task.__trace__ = build(task.name, task, task.app.loader, hostname, app=task.app)
    return build


def _scope_of(task_id: str, request: dict[str, Any]) -> AbstractContextManager[None]:
    """This takes our header out of the request, so that the task sees only the program's own."""
    session = Session(clean_text(str(task_id)), Origin.REQUEST)
    if request.get("is_eager"):
        scope = SCOPE.get()
        return within(replace(scope, session=scope.session or session, chain=scope.chain or Chain()))
    written, alone = request.pop(_HEADER, None), Scope(session=session, chain=Chain())
    if isinstance(request.get("headers"), dict) and _HEADER in request["headers"]:
        request["headers"] = dict(request["headers"])
        written = request["headers"].pop(_HEADER)
    try:
        return within(alone) if written is None else carried_on(ChainState.read(written), session)
    except Exception as error:  # Running without the header would shed grants, so the gate gets to meet this.
        return within(replace(alone, state=error))


def _sending(send_task: Function) -> Function:
    @wraps(send_task)
    def send_with_chain(*args: Any, **options: Any) -> Any:
        if (scope := SCOPE.get()).chain is not None:
            options["headers"] = {**(options.get("headers") or {}), _HEADER: scope.carried().written()}
        return send_task(*args, **options)

    for task in _existing_tasks():
        _guard(task)
    return send_with_chain


def _existing_tasks() -> Iterator[Any]:
    from celery._state import _get_active_apps

    for app in list(_get_active_apps()):
        yield from list(app._tasks.values())  # `app.tasks` would finalize the app


def _canary(name: str, body: Callable[[], str]) -> object:
    from celery import Celery

    return Celery("canary", broker="memory://").task(name=name, shared=False)(body).apply().get()


ADAPTER = Adapter(
    tested="celery 5.3 to 5.7",
    hooks=[
        Patch("celery.app.base", "add_autoretry_behaviour", _guarding_after),
        Patch("celery.app.registry", "add_autoretry_behaviour", _guarding_after),
        Patch("celery.app.base", "Celery.send_task", _sending),
        Patch("celery.app.trace", "build_tracer", _tracing),
        Patch("celery.worker.consumer.consumer", "build_tracer", _tracing),
        Patch("celery.app.task", "Task.__call__", _guarding_before, subclasses="also"),
        Guard("celery.app.task", "Task.__call__", _read_call, subclasses="only"),
    ],
    canary=_canary,
)
