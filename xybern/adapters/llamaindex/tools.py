"""Nothing validates the arguments of LlamaIndex's tools, so they receive what was sent."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

from xybern.adapters import Ending, Guard, Tool, ToolCall
from xybern.adapters.toolkit.calls import (
    Filter,
    Parameter,
    Resource,
    ToolParameters,
    map_texts,
    once_for_each,
    parameters,
)


def describe(tool: Any) -> Tool:
    return Tool(tool.metadata.name, tool.metadata.description, tool.metadata.get_parameters_dict())


def read_asked(tool: Any, arguments: Any) -> ToolCall:
    """This is for a layer that answers the model, and makes text of the tool's exceptions."""

    def tell(text: str) -> Any:
        from llama_index.core.tools import ToolOutput

        return ToolOutput(
            content=text, tool_name=call.action, raw_input=dict(arguments), raw_output=text, is_error=True
        )

    call = _read(tool, (), arguments)
    call.tell, call.id = tell, call.action
    return call


def _read(tool: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> ToolCall:
    function = getattr(tool, "_real_fn", None)
    declared = _of_schema(tool.metadata.fn_schema) if function is None else _of_function_tool(tool, function)
    return ToolCall(
        tool.metadata.name or type(tool).__name__,
        declared.bound(args, {**getattr(tool, "partial_params", {}), **kwargs}),
        delegates=getattr(function, "__module__", None) in _PLUMBING,
        describe=partial(describe, tool),
        context=Resource(tool, function),
        reshape=_reshape,
        ending=_ending,
    )


# Where the functions come from that only build a structured answer, or ask for a hand-off.
_PLUMBING = ("llama_index.core.program.function_program", "llama_index.core.agent.workflow.multi_agent_workflow")


@once_for_each
def _of_function_tool(tool: Any, function: Any) -> ToolParameters:
    known = parameters.of_function(function, [tool.ctx_param_name] if tool.ctx_param_name else [])
    defaults = getattr(tool, "_field_defaults", {})
    return ToolParameters(tuple(_without_field(parameter, defaults) for parameter in known.declared), known.injected)


def _without_field(parameter: Parameter, defaults: Mapping[str, Any]) -> Parameter:
    """A default may be a pydantic `Field`, which stands for a value or for none."""
    if parameter.name in defaults:
        return Parameter(parameter.name, parameter.keys, defaults[parameter.name])
    return Parameter(parameter.name, parameter.keys) if type(parameter.default).__name__ == "FieldInfo" else parameter


@lru_cache(maxsize=1024)
def _of_schema(schema: Any) -> ToolParameters:
    """This gives only the names: such a tool is given nothing that was not sent."""
    return ToolParameters(tuple(Parameter(name, (name,)) for name in getattr(schema, "model_fields", ["input"])))


def _read_call(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall:
    call = _read(tool, args, kwargs)
    if not args:
        call.rebuild = lambda judged: ((tool,), kwargs | {name: judged[name] for name in kwargs.keys() & judged.keys()})
    return call


def _read_dunder(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall | None:
    only_forwards = hasattr(tool, "acall") and type(tool).__call__.__module__.startswith("llama_index.core.")
    return None if only_forwards else _read_call(tool, *args, **kwargs)


def _ending(end: Any) -> Ending | None:
    if type(end).__name__ == "WaitingForEvent":  # the tool is entered again when the event comes
        return "paused"
    return "failed" if getattr(end, "is_error", False) else None


def _reshape(output: Any, change: Filter) -> Any:
    if type(output).__name__ != "ToolOutput":
        return map_texts(output, change)
    blocks = map_texts(output.blocks, change)
    if blocks is output.blocks:
        return output
    raw = (
        map_texts(output.raw_output, change) if isinstance(output.raw_output, str | list | dict) else output.raw_output
    )
    return output.model_copy(update={"blocks": blocks, "raw_output": raw})


_TYPES, _CALLING = "llama_index.core.tools.types", "llama_index.core.tools.calling"
HOOKS = [
    Guard(_TYPES, "BaseTool.__call__", _read_dunder, subclasses="only"),
    Guard(_TYPES, "AsyncBaseTool.call", _read_call, subclasses="only"),
    Guard(_TYPES, "AsyncBaseTool.acall", _read_call, subclasses="only"),
    Guard(_CALLING, "call_tool", read_asked),
    Guard(_CALLING, "acall_tool", read_asked),
]
