"""A call is decided as it is executed, and looked at again behind any hooks, which may change its arguments."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from functools import partial, wraps
from typing import Any, NamedTuple, cast, get_type_hints

from msgspec.structs import replace

from xybern.adapters import Ending, Function, Tool, ToolCall
from xybern.adapters.toolkit.calls import (
    Filter,
    Resource,
    ToolParameters,
    Validation,
    lacking,
    map_parts,
    map_texts,
    once_for_each,
    parameters,
    tell_by_raising,
    validators,
)
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded
from xybern.adapters.toolkit.runs import SCOPE, transcripts

_INJECTED = frozenset({"agent", "team", "run_context", "fc", "images", "videos", "audios", "files"})


class _Masked(NamedTuple):
    """A sync run reads the result that is returned, and an async run the one that is kept on the call."""

    outcome: Any
    kept: Any
    kept_error: str | None


def read_execute(call: Any, /) -> ToolCall | None:
    function = call.function
    if function.entrypoint is None or _is_plumbing(function):
        return None
    from_model = call.call_id is not None
    return ToolCall(
        _name(function),
        _parameters(function).received(call.arguments or {}),
        describe=partial(_describe, function),
        validate=partial(_validate, call),
        validation=_validation(function, call.arguments or {}, not _has_hooks(function) and not function.cache_results),
        rebuild=partial(_rebuilt, call),
        context=Resource(function.entrypoint),
        reshape=partial(_reshape, call),
        id=call.call_id,
        tell=partial(_failure, call) if from_model else None,
        swallowed=from_model,
        ending=_ending,
        messages=lambda: transcripts.of_chat(getattr(getattr(function, "_run_context", None), "messages", None)),
    )


def guard_execute(execute: Function, point: InterceptionPoint) -> Function:
    """Round the guard, a run that has ended is stopped. Inside it, hooks are watched."""

    @wraps(execute)
    def hooked(call: Any) -> Any:
        with _watching_hooks(call, point):
            return execute(call)

    @wraps(execute)
    async def ahooked(call: Any) -> Any:
        with _watching_hooks(call, point):
            return await execute(call)

    guard = guarded(ahooked if inspect.iscoroutinefunction(execute) else hooked, point)

    @wraps(execute)
    def stopping(call: Any) -> Any:
        _stop_if_ended(call)
        return _concluded(call, guard(call))

    @wraps(execute)
    async def astopping(call: Any) -> Any:
        _stop_if_ended(call)
        return _concluded(call, await guard(call))

    return astopping if inspect.iscoroutinefunction(execute) else stopping


def described(tools: Any) -> dict[str, Callable[[], Tool]]:
    """A function that makes the tools is only asked in a run."""
    from agno.tools.function import Function as AgnoFunction

    found: dict[str, Callable[[], Tool]] = {}
    for tool in tools if isinstance(tools, list | tuple) else ():
        if inspect.isroutine(tool):
            found[tool.__name__] = partial(_describe, AgnoFunction(name=tool.__name__, entrypoint=tool))
        else:
            functions = [tool] if isinstance(tool, AgnoFunction) else getattr(tool, "functions", {}).values()
            found |= {_name(function): partial(_describe, function) for function in functions}
    return found


def _concluded(call: Any, outcome: Any) -> Any:
    _stop_if_ended(call)
    if isinstance(outcome, _Masked):
        outcome, call.result, call.error = outcome
    return outcome


def _stop_if_ended(call: Any) -> None:
    """Agno would retry the run after any other exception."""
    team = SCOPE.get().team
    if team is not None and team.ended is not None:
        from agno.exceptions import StopAgentRun

        call.error = str(team.ended)
        raise StopAgentRun(call.error)


@contextmanager
def _watching_hooks(call: Any, point: InterceptionPoint) -> Iterator[None]:
    function = call.function
    entrypoint = function.entrypoint
    if entrypoint and not _is_plumbing(function) and (_has_hooks(function) or validators.waiting()):
        call.function = copy.copy(function)  # other calls share the function
        if _arguments(entrypoint, function) is not None:
            first = None if _has_hooks(function) else validators.waiting()
            call.function.entrypoint = _validating_once(entrypoint, first)
    if call.function is not function and _has_hooks(function):
        scope = SCOPE.get()
        if scope.active_call is not None:  # a generator only starts once `execute` has returned, and is still this call
            scope = replace(scope, active_call=replace(scope.active_call, points=list(scope.active_call.points)))
        is_lazy = inspect.isgeneratorfunction(function.entrypoint) or inspect.isasyncgenfunction(function.entrypoint)

        def read(**given: Any) -> ToolCall:
            arguments = _parameters(function).received(given)
            swallowed = call.call_id is not None
            return ToolCall(
                _name(function),
                arguments,
                validation=_validation(function, given),
                context=Resource(function.entrypoint),
                scope=scope if is_lazy else None,
                tell=tell_by_raising,
                swallowed=swallowed,
            )

        call.function.entrypoint = guarded(call.function.entrypoint, InterceptionPoint(read, point.framework))
    try:
        yield
    finally:
        if call.function is not function:
            call.function = function


def _has_hooks(function: Any) -> bool:
    return bool(function.pre_hook or function.tool_hooks)


def _validation(function: Any, given: Any, certain: bool = True) -> Validation | None:
    arguments = _arguments(function.entrypoint, function)
    validation = None if arguments is None else arguments.validation(function.entrypoint, given)
    if validation is not None:
        validation.certain = certain
    return validation


@once_for_each
def _arguments(entrypoint: Any, function: Any) -> validators.Arguments | None:
    """Agno puts most functions in pydantic's `validate_call`."""
    from pydantic import TypeAdapter

    if not getattr(entrypoint, "_wrapped_for_validation", False):
        return None
    body = entrypoint.__wrapped__

    def alike() -> None:
        """Pydantic could not resolve the annotations of a method or a partial that it is given as a type."""

    signature = vars(alike)["__signature__"] = inspect.signature(body)
    hints = get_type_hints(body.func if isinstance(body, partial) else body, include_extras=True)
    alike.__annotations__ = {name: hints.get(name, Any) for name in signature.parameters}
    schema = TypeAdapter(cast(Any, alike), config={"arbitrary_types_allowed": True}).core_schema
    return validators.Arguments(schema, _parameters(function), {"title": entrypoint.__qualname__})


def _validating_once(entrypoint: Any, first: Validation | None) -> Function:
    """The new function is of the same kind. It keeps `first`, since a generator starts after `execute` returns."""
    body = entrypoint.__wrapped__

    def start(**given: Any) -> Any:
        validation = validators.waiting() if first is None else first
        if validation is None or validation.validator is not entrypoint:
            return entrypoint(**given)
        args, kwargs = validation.take()
        return body(*args, **{name: given[name] for name in given.keys() - validation.given.keys()} | kwargs)

    async def awaited(**given: Any) -> Any:
        return await start(**given)

    async def streamed(**given: Any) -> Any:
        async with aclosing(start(**given)) as items:
            async for item in items:
                yield item

    if inspect.isasyncgenfunction(entrypoint):
        return wraps(entrypoint)(streamed)
    return wraps(entrypoint)(awaited if inspect.iscoroutinefunction(entrypoint) else start)


def _is_plumbing(function: Any) -> bool:
    """A leader's own tools for planning and delegating. A member's run is the hand-off."""
    module = getattr(function.entrypoint, "__module__", None)
    delegates = module == "agno.team._default_tools" and function.name.startswith("delegate_task_to_member")
    return bool(delegates or module == "agno.team._task_tools")


def _name(function: Any) -> str:
    """This gives an MCP tool's own name, without the prefix that the model sees."""
    caller = getattr(function.entrypoint, "func", function.entrypoint)  # earlier versions make a partial of it
    if getattr(caller, "__module__", None) == "agno.utils.mcp":
        own = getattr(function.entrypoint, "keywords", {}).get("tool_name")
        return str(own or inspect.getclosurevars(inspect.unwrap(caller)).nonlocals["tool"].name)
    return str(function.name)


def _parameters(function: Any) -> ToolParameters:
    declared: ToolParameters = _of_entrypoint(function.entrypoint, function)
    return declared


@once_for_each
def _of_entrypoint(entrypoint: Any, function: Any) -> ToolParameters:
    shown = (function.parameters or {}).get("properties") or {}
    reserved = _INJECTED.union(getattr(function, "_framework_params", None) or ())
    names = [parameter.name for parameter in parameters.of_function(entrypoint).declared]
    injected = [name for name in names if name not in shown and name.removeprefix("_agno_") in reserved]
    return parameters.of_function(entrypoint, injected)


def _describe(function: Any) -> Tool:
    if not function.parameters.get("properties") and not function.skip_entrypoint_processing:
        function = function.model_copy(deep=True)
        function.process_entrypoint()
    return Tool(function.name, function.description, function.parameters)


def _validate(call: Any) -> str | None:
    function = call.function
    if _has_hooks(function):  # which may supply what is missing
        return None
    received = _parameters(function).received(call.arguments or {})
    return lacking(function.name, function.parameters.get("required", ()), received)


def _rebuilt(call: Any, judged: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    call.arguments = judged
    return (call,), {}


def _failure(call: Any, text: str) -> Any:
    from agno.tools.function import FunctionExecutionResult

    call.error = text
    return FunctionExecutionResult(status="failure", error=text)


def _ending(end: Any) -> Ending | None:
    return "failed" if getattr(end, "status", None) == "failure" else None


def _reshape(call: Any, outcome: Any, change: Filter) -> Any:
    given = [outcome.result, outcome.error, call.result, call.error]
    if (changed := map_parts(given, change, map_texts)) is given:
        return outcome
    result, error, kept, kept_error = changed
    return _Masked(outcome.model_copy(update={"result": result, "error": error}), kept, kept_error)
