"""In AG2 1.x, a call is decided at the tool itself, after all middleware."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import cache, partial, wraps
from typing import Any

from xybern.adapters import Adapter, AgentRun, Discovery, Ending, Found, Function, Guard, Patch, Tool, ToolCall
from xybern.adapters.ag2 import network, validation
from xybern.adapters.toolkit.calls import (
    BoundedCache,
    Filter,
    Resource,
    ToolParameters,
    lacking,
    map_fields,
    map_parts,
    once_for_each,
    parameters,
)
from xybern.adapters.toolkit.guards import then_raise_if_ended
from xybern.adapters.toolkit.runs import SCOPE, text_of, workflows

_SUBTASK = re.compile(r"subtask-[0-9a-f]{8}")  # a nameless helper, which an agent makes to act for it

_generated = BoundedCache()  # It holds the ids of the streams that were made for one run.
_callable_tools: set[tuple[int, str]] = set()  # by stream and name, while they are registered


def _read_tool(tool: Any, /, event: Any = None, context: Any = None, *_: Any, **__: Any) -> ToolCall | None:
    if not hasattr(event, "serialized_arguments"):  # a tool of the program's own, called in a way of its own
        return None
    call = _call(getattr(tool, "_remote_name", event.name), event, context, _parameters(tool))
    call.delegates, call.describe = _runs_an_agent(tool), partial(_describe, tool)
    call.context = Resource(tool, getattr(getattr(tool, "model", None), "call", None))
    if _module_of(tool) == "ag2.network.client.tools.delegate":
        call.target = str(call.arguments.get("target"))
    call.validate = lambda: lacking(call.action, _parameters_schema(tool).get("required", ()), call.arguments)
    return call


def _read_any_call(context: Any, call: Any) -> ToolCall | None:
    """A tool of the program's own making may answer events by other means than being called."""
    return None if (id(context.stream), call.name) in _callable_tools else _call(call.name, call, context)


def _call(name: str, event: Any, context: Any, declared: ToolParameters | None = None) -> ToolCall:
    given = event.arguments
    with suppress(ValueError):  # the tool will say that it is not JSON
        given = event.serialized_arguments
    in_run = SCOPE.get().active_call is None and _agent_in(context) is not None
    return ToolCall(
        name,
        (declared or ToolParameters()).received(given),
        agent=_name(_agent_in(context)) if in_run else None,
        reshape=_reshape,
        id=event.id,
        tell=partial(_error, event) if in_run else None,
        swallowed=in_run,
        ending=_ending,
    )


def _noting_callable(register: Function) -> Function:
    if not register.__module__.startswith("ag2."):
        return register

    @wraps(register)
    def register_and_note(tool: Any, stack: Any, context: Any, **options: Any) -> Any:
        if callable(tool):
            key = id(context.stream), getattr(tool, "name", "")
            _callable_tools.add(key)
            stack.callback(_callable_tools.discard, key)
        return register(tool, stack, context, **options)

    return register_and_note


def _noting_generated(open_run: Function) -> Function:
    """AG2 makes a stream for a run that is given none. This makes the same one, so as to learn its id."""

    @wraps(open_run)
    def open_and_note(*args: Any, **options: Any) -> Any:
        from ag2.stream import MemoryStream

        if not options.get("stream"):
            options["stream"] = MemoryStream()
            _generated.put(options["stream"].id, True)
        return open_run(*args, **options)

    return open_and_note


def _read_turn(event: Any, context: Any) -> AgentRun:
    parts = getattr(event, "parts", ())
    run = AgentRun(
        _name(_agent_in(context)),
        request=lambda: text_of([getattr(part, "content", None) for part in parts]),
        conversation=str(context.stream.id),
        conversation_is_generated=context.stream.id in _generated,
    )
    return workflows.as_agent(run)


def _agent_in(context: Any) -> Any:
    return context.dependencies.get(_agent_key())


@cache
def _agent_key() -> Any:
    from ag2.agent import AGENT_CONTEXT_DEPENDENCY_KEY

    return AGENT_CONTEXT_DEPENDENCY_KEY


def _name(agent: Any) -> str | None:
    return None if agent is None or _SUBTASK.fullmatch(agent.name) else str(agent.name)


def _module_of(tool: Any) -> str:
    function = getattr(getattr(tool, "model", None), "call", None)
    return getattr(function, "__module__", None) or ""


def _runs_an_agent(tool: Any) -> bool:
    module = _module_of(tool)
    return module.startswith("ag2.tools.subagents.") or (module == "ag2.agent" and tool.name.startswith("run_subtask"))


def _schema(tool: Any) -> Any:
    return getattr(getattr(tool, "schema", None), "function", None)


def _parameters_schema(tool: Any) -> dict[str, Any]:
    return getattr(_schema(tool), "parameters", None) or {}


@once_for_each
def _parameters(tool: Any) -> ToolParameters:
    return parameters.of_json_schema(_parameters_schema(tool))


def _describe(tool: Any) -> Tool:
    return Tool(tool.name, _schema(tool).description, _schema(tool).parameters)


def _error(event: Any, text: str) -> Any:
    from ag2.events import ToolErrorEvent, ToolResult

    return ToolErrorEvent(parent_id=event.id, name=event.name, error=PermissionError(text), result=ToolResult(text))


def _ending(end: Any) -> Ending | None:
    return "failed" if hasattr(end, "error") else None


def _reshape(event: Any, change: Filter) -> Any:
    parts = getattr(getattr(event, "result", None), "parts", [])
    if (changed := map_parts(parts, change, _reshape_part)) is not parts:
        event = copy(event)
        event.result = copy(event.result)
        event.result.parts = changed
    return event


def _reshape_part(part: Any, change: Filter) -> Any:
    field = {"TextInput": "content", "DataInput": "data"}.get(type(part).__name__)
    return part if field is None else map_fields(part, change, field)


def _find(agent: Any) -> Iterator[Found]:
    if (name := _name(agent)) is not None:
        tools = [tool for held in agent.tools for tool in getattr(held, "tools", [held])]
        yield Found(name, {t.name: partial(_describe, t) for t in tools if _schema(t) and not _runs_an_agent(t)})


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    from ag2 import Agent, tool
    from ag2.events import ToolCallEvent
    from ag2.testing import TestConfig

    agent = Agent("canary", config=TestConfig(ToolCallEvent(name=name), "Done."), tools=[tool(body, name=name)])
    return asyncio.run(agent.ask("Go"))


ADAPTER = Adapter(
    tested="ag2 1.1 to 1.2",
    hooks=[
        Guard("ag2.tools.tool", "Tool.__call__", _read_tool, "own", wrap=validation.guard_tool),
        Patch("fast_depends.library.serializer", "Serializer.__call__", validation.once, "only"),
        Patch("ag2.tools.tool", "Tool.register", _noting_callable, "only"),
        Guard("ag2.tools.executor", "_execute_call", _read_any_call),
        Patch("ag2.tools.executor", "_execute_call", then_raise_if_ended),
        Patch("ag2.agent", "Agent._open_run", _noting_generated),
        Guard("ag2.agent", "_execute_turn", _read_turn),
        Patch("ag2.network.client.agent_client", "AgentClient.send_envelope", network.noting_sender),
        Guard("ag2.network.client.handlers", "_process_substantive", network.read_delivery),
        Discovery("ag2.agent", "Agent", _find, changed_by=("add_tool",)),
    ],
    canary=_canary,
)
