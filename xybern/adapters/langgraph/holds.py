"""LangGraph resumes a node from its start. The tools that finished beside a held call must not run again.

When a hold stops a node, their results are therefore saved with the checkpoint, and given back when it is resumed.
"""

import asyncio
import inspect
import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from itertools import count
from typing import Any, NamedTuple, NoReturn

from xybern.adapters import Function, Patch
from xybern.adapters.toolkit.calls import describe_hold, sha256, warn
from xybern.adapters.toolkit.guards import active
from xybern.adapters.toolkit.runs import BOOKMARK, GRAPH_PAUSE
from xybern.exceptions import ApprovalRejected, PolicyEscalated

_RESULT = "__xybern_result__"  # This is the channel of a saved result. No graph reads it.
_CHECKPOINT = "__xybern_checkpoint"  # A task finds its `_FoundAtStart` under this key of its configuration.


class _FoundAtStart(NamedTuple):
    """This is what a run found as it began. It applies to the run's first step alone."""

    loop: Callable[[], Any]
    id: str
    results: dict[str, Any]
    paused_tasks: set[str]


class _GraphCall(NamedTuple):
    id: str | None
    name: str
    arguments: object


class _TaskCalls:
    """These are the tool calls of one attempt at a node."""

    def __init__(self, task: Any, checkpoint: _FoundAtStart) -> None:
        self._settings, self._loop = task.config["configurable"], checkpoint.loop()
        self.key = sha256(ascii((task.name, task.path)).encode())
        saved = checkpoint.results if self._loop.checkpoint["id"] == checkpoint.id else {}
        self.results = {key: result for key, result in saved.items() if key.startswith(self.key)}
        self._saved = set(self.results)
        self._repeats: defaultdict[str, Iterator[int]] = defaultdict(count)
        self._holds: list[dict[str, Any]] = []
        self.errors: list[Exception] = []  # These left a `ToolNode`'s calls, which report only the first.
        self.running: set[asyncio.Future[None]] = set()
        if task.id in checkpoint.paused_tasks:  # The value that resumed it is no answer to a tool's own `interrupt()`.
            self._settings["__pregel_scratchpad"].get_null_resume(True)

    def key_of(self, asked: _GraphCall, enclosing: str) -> str:
        key = f"{enclosing}/{sha256(ascii(asked).encode())}"
        return f"{key}.{next(self._repeats[key])}"

    def pause(self, hold: PolicyEscalated) -> NoReturn:
        """`interrupt()` would return the value that resumed the run, and only the gate may let the call go on."""
        from langgraph.errors import GraphInterrupt
        from langgraph.types import Interrupt

        self._holds.append(describe_hold(hold))  # The node's one interrupt shares this list with its later holds.
        id = sha256(f"{BOOKMARK} {self._settings['checkpoint_ns']}".encode())[:32]
        raise GraphInterrupt([Interrupt({BOOKMARK: self._holds}, id)])

    def is_held(self, error: Exception) -> bool:
        return bool(self._saved) or any(map(_is_hold, (error, *self.errors)))

    def stop(self, error: Exception) -> NoReturn:
        """Save what has finished. A pause does not hide a neighbour's error."""
        outermost = [key for key in list(self.results) if key.rpartition("/")[0] not in self.results]
        for key in outermost:
            self._save(key)
        if set(outermost) - self._saved and self._settings["__pregel_scratchpad"].resume:
            # Answers to `interrupt()` go by position, so those of a finished tool would pass to the next that asks.
            self._settings["__pregel_send"]([("__resume__", [])])
        raise next((other for other in self.errors if _is_pause(error) and not _is_pause(other)), error)

    def _save(self, key: str) -> None:
        try:
            self._loop.checkpointer.serde.dumps_typed(self.results[key])
        except Exception as error:
            warn(f"A tool will run again if its graph is resumed, since its result cannot be saved: {error}")
        else:
            self._loop.put_writes(str(uuid.uuid5(uuid.NAMESPACE_OID, key)), [(_RESULT, [key, self.results[key]])])


class _CallPosition(NamedTuple):
    calls: _TaskCalls
    key: str  # This is the key of the call in progress, or else the task's.
    call_id: str | None = None


_position: ContextVar[_CallPosition | None] = ContextVar("xybern_graph_position", default=None)


def _has_hold(interrupts: Any) -> bool:
    listed = interrupts if isinstance(interrupts, list | tuple) else [interrupts]
    return any(isinstance(value := getattr(each, "value", None), dict) and BOOKMARK in value for each in listed)


def _is_pause(error: BaseException | None) -> bool:
    return error is not None and type(error).__name__ == "GraphInterrupt" and _has_hold(error.args[0])


def _is_hold(error: BaseException | None) -> bool:
    return isinstance(error, PolicyEscalated | ApprovalRejected) or _is_pause(error)


def _loading(first: Function) -> Function:
    @wraps(first)
    def first_with_results(loop: Any, /, *args: Any, **kwargs: Any) -> Any:
        writes = list(loop.checkpoint_pending_writes)
        updated = first(loop, *args, **kwargs)  # It may go on to a fork of the checkpoint, which has no writes.
        results = dict(value for _, channel, value in writes if channel == _RESULT)
        if loop.checkpointer is not None and (results or active.gate().policy.enforcing):
            paused = {task for task, channel, value in writes if channel == "__interrupt__" and _has_hold(value)}
            found = _FoundAtStart(weakref.ref(loop), loop.checkpoint["id"], results, paused)
            loop.config = {**loop.config, "configurable": {**loop.config["configurable"], _CHECKPOINT: found}}
        return updated

    return first_with_results


@contextmanager
def _following(task: Any) -> Iterator[_TaskCalls | None]:
    """A graph with no checkpointer cannot be resumed, so it does not pause."""
    settings = task.config["configurable"]
    checkpoint = settings.get(_CHECKPOINT) if settings.get("__pregel_checkpointer") else None
    loop = checkpoint and checkpoint.loop()
    is_own = loop and loop.config["configurable"].get("checkpoint_ns", "") == _graph_of(settings)
    calls = _TaskCalls(task, checkpoint) if checkpoint and is_own else None
    position = _position.set(_CallPosition(calls, calls.key) if calls else None)
    pause = GRAPH_PAUSE.set(calls.pause if calls else None)
    try:
        yield calls
    finally:
        _position.reset(position)
        GRAPH_PAUSE.reset(pause)


def _graph_of(settings: Any) -> str:
    return str(settings["checkpoint_ns"]).rpartition("|")[0]


def _saving(run: Function) -> Function:
    @wraps(run)
    def run_task(task: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _following(task) as calls:
            try:
                return run(task, *args, **kwargs)
            except Exception as error:
                if calls is None or not calls.is_held(error):
                    raise
                calls.stop(error)

    @wraps(run)
    async def arun_task(task: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _following(task) as calls:
            try:
                return await run(task, *args, **kwargs)
            except Exception as error:
                if calls is None or not calls.is_held(error):
                    raise
                while calls.running:  # `gather` has left them running.
                    await asyncio.wait(calls.running)
                calls.stop(error)

    return arun_task if inspect.iscoroutinefunction(run) else run_task


def _next_position(asked: _GraphCall) -> _CallPosition | None:
    """Give None outside a graph that can be resumed, and for a further layer of the call in progress."""
    outer = _position.get()
    if outer is None or (asked.id is not None and asked.id == outer.call_id):
        return None
    return _CallPosition(outer.calls, outer.calls.key_of(asked, outer.key), asked.id)


@contextmanager
def _inside(position: _CallPosition, is_nodes: bool) -> Iterator[None]:
    token = _position.set(position)
    try:
        yield
    except Exception as error:
        if is_nodes:
            position.calls.errors.append(error)
        raise
    finally:
        _position.reset(token)


def _once(read: Callable[..., _GraphCall], call: Function) -> Function:
    is_nodes = read is _asked_of_node

    @wraps(call)
    def call_once(*args: Any, **kwargs: Any) -> Any:
        if _position.get() is None or (position := _next_position(read(*args, **kwargs))) is None:
            return call(*args, **kwargs)
        results = position.calls.results
        if position.key not in results:
            with _inside(position, is_nodes):
                results[position.key] = call(*args, **kwargs)
        return results[position.key]

    @wraps(call)
    async def acall_once(*args: Any, **kwargs: Any) -> Any:
        if _position.get() is None or (position := _next_position(read(*args, **kwargs))) is None:
            return await call(*args, **kwargs)
        results, running = position.calls.results, position.calls.running
        if position.key not in results:
            running.add(ended := asyncio.get_running_loop().create_future())
            try:
                with _inside(position, is_nodes):
                    results[position.key] = await call(*args, **kwargs)
            finally:
                running.remove(ended)
                ended.set_result(None)
        return results[position.key]

    return acall_once if inspect.iscoroutinefunction(call) else call_once


def _asked_of_node(node: Any, /, call: Any, *_: Any, **__: Any) -> _GraphCall:
    return _GraphCall(call["id"], call["name"], call["args"])


def _asked_of_tool(tool: Any, /, input: Any = None, *_: Any, **__: Any) -> _GraphCall:
    if isinstance(input, dict) and input.get("type") == "tool_call":
        return _GraphCall(input.get("id"), tool.name, input.get("args"))
    return _GraphCall(None, tool.name, input)


def _sparing_neighbours(should_stop: Function) -> Function:
    """A task that was cancelled for a hold would begin again when the run is resumed."""

    @wraps(should_stop)
    def unless_held(done: Any, /, **options: Any) -> Any:
        return should_stop({each for each in done if each.cancelled() or not _is_hold(each.exception())}, **options)

    return unless_held


_RUNNER = "langgraph.pregel._runner"
HOOKS = [
    Patch("langgraph.pregel._loop", "PregelLoop._first", _loading),
    Patch(_RUNNER, "run_with_retry", _saving),
    Patch(_RUNNER, "arun_with_retry", _saving),
    Patch(_RUNNER, "_should_stop_others", _sparing_neighbours),
    *(
        Patch("langgraph.prebuilt.tool_node", f"ToolNode.{way}", partial(_once, _asked_of_node))
        for way in ("_run_one", "_arun_one")
    ),
    *(
        Patch("langchain_core.tools.base", f"BaseTool.{way}", partial(_once, _asked_of_tool), subclasses="also")
        for way in ("invoke", "ainvoke")
    ),
]
