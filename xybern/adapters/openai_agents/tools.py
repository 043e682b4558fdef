"""A function tool is decorated, built by hand, from an MCP server, or an agent's `as_tool()`."""

import inspect
from functools import partial, wraps
from typing import Any, NamedTuple

from xybern.adapters import Function, Guard, Patch, Tool, ToolCall
from xybern.adapters.openai_agents.holds import pause_for
from xybern.adapters.toolkit.calls import (
    Filter,
    Resource,
    Validation,
    fields_of,
    map_fields,
    once_for_each,
    parameters,
    rejection,
    validators,
)
from xybern.adapters.toolkit.guards import patching, unwrapping
from xybern.adapters.toolkit.runs import SCOPE, transcripts
from xybern.exceptions import PolicyBlocked

NAME = "openai-agents"


def name_of(tool: Any) -> str:
    """An MCP tool's name on its server, where the model is given one with a prefix."""
    binding = getattr(tool, "_mcp_tool_binding", None)
    return str(binding[1] if binding else tool.name)


def describe(tool: Any) -> Tool:
    return Tool(tool.name, getattr(tool, "description", None), getattr(tool, "params_json_schema", None))


def _read(tool: Any, invoker: Any, context: Any, text: str) -> ToolCall:
    agent, given = getattr(context, "agent", None), parameters.from_json(text)
    model, declared, body, takes_context = _schema(invoker)
    converts = model is not None and declared.converts(given)
    return ToolCall(
        name_of(tool),
        parameters.of_json_schema(tool.params_json_schema).received(given),
        validation=Validation(model, given, lambda: model(**given), fields_of) if converts else None,
        agent=agent.name if agent is not None else None,
        context=Resource(tool, body, getattr(context, "context", None) if takes_context else None),
        delegates=tool._is_agent_tool,
        describe=partial(describe, tool),
    )


def _read_asked(*, function_tool: Any, context: Any, arguments: str, **_: Any) -> ToolCall:
    call = _read(function_tool, function_tool.on_invoke_tool, context, arguments)
    call.reshape, call.content = _reshape, lambda result: getattr(result, "output", result)
    call.messages = lambda: transcripts.of_chat(getattr(context, "turn_input", None))
    call.pause = pause_for(context)
    if call.agent is not None:  # otherwise the application made the context itself
        call.tell, call.validate = _error, partial(_validate, function_tool, arguments)
    return call


def _read_direct(invoker: Any, /, ctx: Any, input: str) -> ToolCall:
    """This reads `tool.on_invoke_tool(...)`. A tool that passes its own context on to another is still the caller."""
    return _read(invoker._function_tool, invoker, ctx if SCOPE.get().active_call is None else None, input)


class _Schema(NamedTuple):
    """Only a decorated tool has a model that validates its arguments."""

    model: Any
    declared: Any
    body: Any
    takes_context: bool = False


def _schema(invoker: Any) -> _Schema:
    invoke = getattr(invoker, "_invoke_tool_impl", invoker)
    return _schema_in(invoke) if getattr(invoke, "__module__", None) == _TOOL else _Schema(None, None, invoke)


@once_for_each
def _schema_in(invoke: Function) -> _Schema:
    enclosed = inspect.getclosurevars(invoke).nonlocals if inspect.isfunction(invoke) else {}
    if (model := getattr(enclosed.get("schema"), "params_pydantic_model", None)) is None:
        return _Schema(None, None, None)
    patching.replace(model, "__init__", _built_once, _built_once)
    return _Schema(model, parameters.of_model(model), enclosed.get("the_func"), enclosed["schema"].takes_context)


def _built_once(init: Function) -> Function:
    """The SDK validates by building the model, which is its own and made for this one tool."""

    @wraps(init)
    def take_or_build(model: Any, /, **given: Any) -> None:
        validation = validators.waiting()
        if validation is not None and validation.validator is type(model):
            model.__setstate__(validation.take().__getstate__())
        else:
            init(model, **given)

    return take_or_build


def _validate(tool: Any, arguments: str) -> str | None:
    if (model := _schema(tool.on_invoke_tool).model) is None:
        return None
    return rejection(model.model_validate_json, arguments or "{}", f"Invalid JSON input for tool {tool.name}: ")


def _error(text: str) -> Any:
    from agents.tool import _FunctionToolInvocationResult

    return _FunctionToolInvocationResult(text, is_sdk_generated_error=True)


def _reshape(result: Any, change: Filter) -> Any:
    return map_fields(result, change, "output")


def _keeping_refusals(explain: Function) -> Function:
    """The SDK turns a tool's exception into a stock text. That would lose a refusal's reason, and hide a failure."""

    @wraps(explain)
    async def explain_unless_refused(*, function_tool: Any, error: BaseException, **options: Any) -> Any:
        if isinstance(error, PolicyBlocked):
            return None
        active_call = SCOPE.get().active_call
        if active_call is not None and active_call.call.action == name_of(function_tool):
            active_call.call.ending = lambda _: "failed"
        return await explain(function_tool=function_tool, error=error, **options)

    return explain_unless_refused


_TOOL, _EXECUTION = "agents.tool", "agents.run_internal.tool_execution"
HOOKS: list[Guard | Patch] = [
    Guard(_EXECUTION, "_invoke_function_tool_with_metadata", _read_asked),
    Guard(_TOOL, "_invoke_function_tool_with_metadata", _read_asked),
    Guard(_TOOL, "_FailureHandlingFunctionToolInvoker.__call__", _read_direct),
    Patch(_TOOL, "maybe_invoke_function_tool_failure_error_function", _keeping_refusals),
    Patch(_EXECUTION, "_FunctionToolBatchExecutor._run_single_tool", unwrapping),
]
