"""CrewAI's tools are judged as they start, after the application's hooks have had their say."""

import json
import sys
from collections.abc import Hashable, Mapping
from functools import lru_cache, partial, wraps
from typing import Any

from xybern.adapters import Ending, Function, Guard, Patch, Tool, ToolCall
from xybern.adapters.toolkit.calls import (
    Resource,
    ToolParameters,
    Validation,
    action_key,
    parameters,
    rejection,
    validators,
)
from xybern.adapters.toolkit.guards import active
from xybern.adapters.toolkit.runs import SCOPE

AGENT_LOOP = object()  # the state of an agent's run, in which it is the model that calls tools


class _Refusal(str):
    """This is for releases that have no `ToolFailure`."""


def name_of(tool: Any) -> str:
    """An MCP tool's name on its server, and a name in words as an identifier."""
    return str(tool.original_tool_name) if _kind(tool.__class__).over_mcp else _identifier(tool.name)


def describe(tool: Any) -> Tool:
    return Tool(tool.name, tool.description, tool.args_schema and tool.args_schema.model_json_schema())


def delegates(tool: Any) -> bool:
    return _kind(tool.__class__).delegates


class _Kind:
    def __init__(self, kind: Any) -> None:
        own = [vars(base) for base in kind.__mro__ if not base.__module__.startswith("crewai.")]
        self.reads_raw_input = any(way in names for names in own for way in ("run", "arun", "invoke", "ainvoke"))
        self.wraps_function = "func" in getattr(kind, "model_fields", ()) and not any("_run" in names for names in own)
        self.over_mcp = hasattr(kind, "original_tool_name")
        self.delegates = kind.__module__.startswith("crewai.tools.agent_tools.") and hasattr(kind, "_execute")


_kind = lru_cache(maxsize=1024)(_Kind)
_of_function = lru_cache(maxsize=1024)(parameters.of_function)


@lru_cache(maxsize=1024)
def _identifier(name: str) -> str:
    """CrewAI's own spelling makes `git_hub_search` of `GitHub Search`, and so would miss a rule on it."""
    return action_key(name) if " " in name else name


@lru_cache(maxsize=1024)
def _declared(schema: Any) -> ToolParameters:
    """A schema with no fields lets everything through."""
    return parameters.of_model(schema) if schema is not None and schema.model_fields else ToolParameters()


def _read_run(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall:
    if args:  # these go straight to the function, past the schema
        return _read(tool, _for_the_function(tool, args, kwargs))
    call = _read_checked(tool, tool, kwargs)
    call.rebuild = lambda judged: ((tool,), _declared(tool.args_schema).given(judged, kwargs))
    return call


def _read_invoke(wrapper: Any, /, input: Any, config: Any = None, **kwargs: Any) -> ToolCall:
    given = parameters.from_json(input) if isinstance(input, str) else input
    call = _read_checked(wrapper._original_tool or wrapper, wrapper, given)
    call.arguments |= kwargs
    if not kwargs:
        call.rebuild = lambda judged: ((wrapper, _declared(wrapper.args_schema).given(judged, {}), config), {})
    return call


def _validation(step: str, checker: Any, given: Any) -> Validation | None:
    """Earlier releases have no such step in `run`."""
    declared = _declared(checker.args_schema)
    if not hasattr(checker, step) or not declared.converts(given):
        return None
    return Validation(
        checker, given, lambda: getattr(checker, step)(dict(given)), partial(declared.validated, given=given)
    )


def _validation_in_run(tool: Any, /, *args: Any, **kwargs: Any) -> Validation | None:
    return None if args else _validation("_validate_kwargs", tool, kwargs)


def _validation_in_invoke(wrapper: Any, /, input: Any, config: Any = None, **kwargs: Any) -> Validation | None:
    validation = _validation("_parse_args", wrapper, parameters.from_json(input) if isinstance(input, str) else input)
    if validation is not None:
        read = validation.read
        validation.read = lambda parsed: read(parsed) | kwargs
    return validation


def _read_body(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall:
    """Some of CrewAI's own code calls `_run` directly."""
    return ToolCall(
        name_of(tool), _for_the_function(tool, args, kwargs), delegates=delegates(tool), context=_context(tool)
    )


def _context(tool: Any) -> Resource:
    return Resource(tool, vars(tool).get("func"))


def _for_the_function(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    function = tool.func if _kind(tool.__class__).wraps_function else type(tool)._run
    read = _of_function if isinstance(function, Hashable) else parameters.of_function
    return read(function, ("self",)).bound(args, kwargs)


def _read_checked(tool: Any, checker: Any, given: Any) -> ToolCall:
    declared = _declared(checker.args_schema)
    if _kind(checker.__class__).reads_raw_input:
        return _read(tool, declared.received(given, as_declared=False))
    call = _read(tool, declared.received(given))
    call.validate = partial(_validate, checker, given, told=call.must_tell)
    return call


def _read(tool: Any, arguments: Any) -> ToolCall:
    from_model = SCOPE.get().state is AGENT_LOOP
    return ToolCall(
        name_of(tool),
        arguments,
        delegates=delegates(tool),
        context=_context(tool),
        describe=partial(describe, tool),
        tell=_failure if from_model else None,
        must_tell=from_model,
        ending=_ending,
    )


def _validate(tool: Any, given: Any, told: bool) -> Exception | str | None:
    if not _declared(tool.args_schema).declared:
        return None
    text = rejection(tool.args_schema.model_validate, given, f"Tool '{tool.name}' arguments validation failed: ")
    return text if told or text is None else ValueError(text)


def _failure(text: str) -> Any:
    failures = sys.modules.get("crewai.tools.tool_failure")
    return failures.ToolFailure(message=text) if failures else _Refusal(text)


def _ending(end: Any) -> Ending | None:
    return "failed" if type(end).__name__ == "ToolFailure" else None


def _read_function(
    llm: Any, /, function_name: str, function_args: Any, available_functions: Any, *_: Any, **__: Any
) -> ToolCall | None:
    """A model object runs the functions that it is given, which need not be tools."""
    if function_name not in available_functions or not isinstance(function_args, Mapping):
        return None
    function = available_functions[function_name]
    owner = getattr(function, "__self__", None)
    if hasattr(owner, "args_schema"):
        call = _read_checked(owner, owner, function_args)
        if function.__name__ == "run" and function.__module__ == _BASE:
            call.validation = _validation_in_run(owner, **function_args)
    else:
        call = ToolCall(
            function_name, parameters.of_function(function).received(function_args), context=Resource(function)
        )
    call.tell, call.ending = str, _swallowed
    return call


def _read_litellm(llm: Any, /, tool_calls: Any, available_functions: Any = None, *_: Any, **__: Any) -> ToolCall | None:
    from crewai.utilities.string_utils import sanitize_tool_name

    if not tool_calls or not available_functions:
        return None
    asked = tool_calls[0].function
    try:
        arguments = json.loads(asked.arguments)
    except (TypeError, ValueError):  # nor can CrewAI read them
        return None
    return _read_function(llm, sanitize_tool_name(asked.name), arguments, available_functions)


def _swallowed(end: Any) -> Ending | None:
    return "failed" if end is None else None


def _cached_apart(method: Function) -> Function:
    """A crew shares one cache, which would answer an agent with a result that only another may ask for."""

    @wraps(method)
    def use_own_entries(cache: Any, tool: str, input: str, *args: Any, **kwargs: Any) -> Any:
        if active.gate().policy.enforcing:
            if any(isinstance(output, _Refusal) for output in (*args, *kwargs.values())):
                return None
            scope = SCOPE.get()
            tool = f"{tool} {[scope.agent, *(hop.source for hop in scope.hops)]}"
        return method(cache, tool, input, *args, **kwargs)

    return use_own_entries


_BASE, _STRUCTURED, _CACHE = (
    "crewai.tools.base_tool",
    "crewai.tools.structured_tool",
    "crewai.agents.cache.cache_handler",
)
_guard_run = validators.guard_validating(_BASE, _validation_in_run)
_guard_invoke = validators.guard_validating(_STRUCTURED, _validation_in_invoke)
HOOKS: list[Guard | Patch] = [
    Guard(_BASE, "BaseTool.run", _read_run, subclasses="also", wrap=_guard_run),
    Guard(_BASE, "BaseTool.arun", _read_run, subclasses="also", wrap=_guard_run),
    Patch(_BASE, "BaseTool._validate_kwargs", validators.once, subclasses="also", optional=True),
    Patch(_STRUCTURED, "CrewStructuredTool._parse_args", validators.once, subclasses="also"),
    Guard(_BASE, "BaseTool._run", _read_body, subclasses="only"),
    Guard(_BASE, "BaseTool._arun", _read_body, subclasses="only"),
    Guard(_STRUCTURED, "CrewStructuredTool.invoke", _read_invoke, subclasses="also", wrap=_guard_invoke),
    Guard(_STRUCTURED, "CrewStructuredTool.ainvoke", _read_invoke, subclasses="also", wrap=_guard_invoke),
    Guard("crewai.llms.base_llm", "BaseLLM._handle_tool_execution", _read_function),
    Guard("crewai.llm", "LLM._handle_tool_call", _read_litellm),
    Patch(_CACHE, "CacheHandler.add", _cached_apart),
    Patch(_CACHE, "CacheHandler.read", _cached_apart),
]
