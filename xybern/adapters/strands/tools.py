"""A call is decided in the tool's own `stream`, after all hooks and middleware, and again for each retry."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from xybern.adapters import Ending, Tool, ToolCall
from xybern.adapters.toolkit.calls import (
    Filter,
    Resource,
    ToolParameters,
    Validation,
    called_directly,
    map_texts,
    once_for_each,
    parameters,
    rejection,
    validators,
)
from xybern.adapters.toolkit.runs import SCOPE, transcripts

_UNNAMED = "Strands Agents"


def read_stream(tool: Any, /, tool_use: Any, invocation_state: Any = None, **kwargs: Any) -> ToolCall | None:
    kind = type(tool).__name__
    if kind == "StructuredOutputTool":
        return None
    state, given, id = invocation_state or {}, tool_use.get("input", {}), tool_use.get("toolUseId")
    agent = getattr(kwargs.get("_tool_context"), "agent", None) or state.get("agent")
    from_model = agent is not None and not is_direct(agent, state)
    declared: ToolParameters = _parameters(tool)
    transfers = isinstance(given, Mapping) and _is_transfer(tool)
    is_certain = "_tool_context" in kwargs or SCOPE.get().team is None  # a graph's agents share their state
    return ToolCall(
        _name(tool),
        declared.received(given),
        agent=name_of(agent) if is_certain else None,
        target=str(given.get("agent_name")) if transfers else None,
        delegates=kind == "_AgentAsTool",
        describe=partial(_describe, tool),
        validate=partial(_validate, tool, given) if from_model else None,
        rebuild=lambda judged: ((tool, {**tool_use, "input": declared.given(judged, {})}, invocation_state), kwargs),
        context=Resource(tool, vars(tool).get("_tool_func")),
        reshape=_reshape,
        is_result=_is_result,
        id=id,
        tell=partial(_error, id) if from_model else None,
        swallowed=agent is not None,
        ending=_ending,
        messages=(lambda: transcripts.of_strands(agent.messages)) if from_model and agent else None,
    )


def _validation(tool: Any, /, tool_use: Any, *_: Any, **__: Any) -> Validation | None:
    declared, given = _parameters(tool), tool_use.get("input", {})
    if not declared.converts(given):
        return None
    check = partial(tool._metadata.validate_input, given)
    return Validation(tool._metadata, given, check, partial(declared.validated, given=given))


guard_stream = validators.guard_validating("strands.tools.decorator", _validation)


def read_call(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall:
    call = called_directly(tool.tool_name, tool, tool._tool_func, args, kwargs)
    call.arguments.pop(getattr(tool._metadata, "_context_param", None), None)
    call.describe = partial(_describe, tool)
    return call


def name_of(agent: Any) -> str | None:
    name: str | None = getattr(agent, "name", None)
    return None if name == _UNNAMED else name


def is_direct(agent: Any, invocation_state: Mapping[str, Any]) -> bool:
    """This says whether the program wrote `agent.tool.name()`. A bidirectional agent has no cycles to tell by."""
    return "event_loop_cycle_id" not in invocation_state and hasattr(agent, "stream_async")


def described(agent: Any) -> dict[str, Callable[[], Tool]]:
    tools = agent.tool_registry.registry.values()
    actions = [tool for tool in tools if type(tool).__name__ != "_AgentAsTool" and not _is_transfer(tool)]
    return {_name(tool): partial(_describe, tool) for tool in actions}


def _name(tool: Any) -> str:
    name: str = tool.mcp_tool.name if hasattr(tool, "mcp_tool") else tool.tool_name
    return name


def _is_transfer(tool: Any) -> bool:
    return getattr(getattr(tool, "_tool_func", None), "__module__", None) == "strands.multiagent.swarm"


def _describe(tool: Any) -> Tool:
    schema = tool.tool_spec["inputSchema"]
    return Tool(tool.tool_name, tool.tool_spec.get("description"), schema.get("json", schema))


@once_for_each
def _parameters(tool: Any) -> ToolParameters:
    if hasattr(tool, "_metadata"):
        return parameters.of_model(tool._metadata.input_model)
    return parameters.of_json_schema(tool.tool_spec.get("inputSchema", {}).get("json"))


def _validate(tool: Any, given: Any) -> str | None:
    return rejection(tool._metadata.validate_input, given, "Error: ") if hasattr(tool, "_metadata") else None


def _error(id: str, text: str) -> Any:
    from strands.types._events import ToolResultEvent

    return ToolResultEvent({"toolUseId": id, "status": "error", "content": [{"text": text}]})


def _is_result(event: Any) -> bool:
    return type(event).__name__ in ("ToolResultEvent", "ToolInterruptEvent")


def _ending(end: Any) -> Ending | None:
    if type(end).__name__ in ("ToolInterruptEvent", "InterruptException"):
        return "paused"
    return "failed" if _is_result(end) and end.tool_result.get("status") == "error" else None


def _reshape(event: Any, change: Filter) -> Any:
    """This changes a result's content, and never its id. The framework's other events are not for the model."""
    wrapped = type(event).__name__ == "ToolResultEvent"
    result = event.tool_result if wrapped else event
    if type(result) is not dict or "content" not in result:
        return event
    content = map_texts(result["content"], change)
    if content is result["content"]:
        return event
    changed = result | {"content": content}
    return type(event)(changed, event.exception) if wrapped else changed
