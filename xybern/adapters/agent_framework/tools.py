"""A call is decided in `FunctionTool.invoke`, after all middleware."""

import sys
from functools import partial
from types import MethodType
from typing import Any

from xybern.adapters import Ending, Tool, ToolCall
from xybern.adapters.toolkit.calls import (
    Filter,
    Resource,
    ToolParameters,
    Validation,
    called_directly,
    fields_of,
    lacking,
    map_fields,
    map_parts,
    map_texts,
    once_for_each,
    parameters,
    rejection,
    validators,
)


def read_invoke(
    tool: Any, /, *, arguments: Any = None, context: Any = None, tool_call_id: str | None = None, **more: Any
) -> ToolCall:
    options = {"skip_parsing": more.pop("skip_parsing")} if "skip_parsing" in more else {}
    if arguments is None:
        arguments = more or (context.arguments if context is not None else None) or {}
    if hasattr(arguments, "model_dump"):
        arguments = arguments.model_dump(exclude_unset=True)
    declared: ToolParameters = _parameters(tool)
    options |= {"context": context, "tool_call_id": tool_call_id}
    return ToolCall(
        name_of(tool),
        declared.received(arguments),
        delegates=runs_an_agent(tool),
        describe=partial(describe, tool),
        validate=None if tool_call_id is None else partial(_validate, tool, arguments),
        rebuild=lambda judged: ((tool,), {"arguments": declared.given(judged, {}), **options}),
        context=Resource(tool, tool._instance, tool.func),
        reshape=_reshape,
        id=tool_call_id,
        tell=None if tool_call_id is None else _text,
        swallowed=tool_call_id is not None,
        ending=_ending,
    )


def _validation(tool: Any, /, *, arguments: Any = None, context: Any = None, **more: Any) -> Validation | None:
    if tool.input_model is None or tool._schema_supplied:
        return None
    declared: ToolParameters = _parameters(tool)
    if arguments is None:
        arguments = {name: more[name] for name in more.keys() - {"tool_call_id", "skip_parsing"}}
        arguments = arguments or getattr(context, "arguments", None)
    if not declared.converts(arguments) or _is_prepared(context, arguments):
        return None

    def read(made: Any) -> Any:
        """The function is given only what was set, and has its own defaults."""
        fields = fields_of(made)
        return declared.validated({name: fields[name] for name in made.model_fields_set}, arguments)

    return validators.by_model(tool.input_model, arguments, read)


def _is_prepared(context: Any, arguments: Any) -> bool:
    """Later releases validate before the middleware, and again only if that changes a value or has yet to."""
    names = vars(sys.modules["agent_framework._tools"])
    filling_in = names.get("_SECURITY_ARGUMENT_MATERIALIZATION_CONTEXT")
    if filling_in is not None and filling_in.get() is not None:
        return True
    state = context and context.metadata.get(names.get("_PREPARED_ARGUMENTS_CONTEXT_KEY"))
    return state is not None and bool(names["_argument_comparison_token"](arguments) == state.token)


guard_invoke = validators.guard_validating("agent_framework._tools", _validation)


def read_call(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall | None:
    if tool.func is None or runs_an_agent(tool):
        return None
    function = tool.func if tool._instance is None else MethodType(tool.func, tool._instance)
    call = called_directly(name_of(tool), tool, function, args, kwargs)
    call.arguments.pop(tool._context_parameter_name, None)
    call.describe = partial(describe, tool)
    return call


def read_transfer(middleware: Any, /, context: Any, call_next: Any) -> ToolCall | None:
    """A hand-off workflow's own tools are answered by middleware, and never invoked."""
    target = middleware._handoff_functions.get(context.function.name)
    if target is None:
        return None

    def tell(text: str) -> None:
        context.result = _text(text)

    return ToolCall(context.function.name, {}, target=target, tell=tell, swallowed=True, ending=lambda _: "ran")


def name_of(tool: Any) -> str:
    name: str = (tool.additional_properties or {}).get("_mcp_remote_name") or tool.name
    return name


def runs_an_agent(tool: Any) -> bool:
    return getattr(tool.func, "__qualname__", None) == "BaseAgent.as_tool.<locals>._agent_wrapper"


def describe(tool: Any) -> Tool:
    return Tool(tool.name, tool.description, tool.parameters())


@once_for_each
def _parameters(tool: Any) -> ToolParameters:
    if tool.input_model is None or tool._schema_supplied:
        return parameters.of_json_schema(tool.parameters())
    return parameters.of_model(tool.input_model)


def _validate(tool: Any, arguments: Any) -> str | None:
    if tool.input_model is None or tool._schema_supplied:
        return lacking(tool.name, tool.parameters().get("required", ()), arguments)
    return rejection(tool.input_model.model_validate, arguments, f"Invalid arguments for {tool.name}: ")


def _text(text: str) -> list[Any]:
    from agent_framework import Content

    return [Content.from_text(text)]


def _reshape(result: Any, change: Filter) -> Any:
    """A result is a list of contents, unless the tool skips parsing."""
    if isinstance(result, list):
        return map_parts(result, change, _reshape)
    return map_fields(result, change, "text") if type(result).__name__ == "Content" else map_texts(result, change)


def _ending(end: Any) -> Ending | None:
    return "paused" if type(end).__name__ == "UserInputRequiredException" else None
