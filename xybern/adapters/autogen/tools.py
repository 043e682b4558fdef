"""This covers autogen-core's tools, workbenches and code executors."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from xybern.adapters import Ending, Guard, Tool, ToolCall
from xybern.adapters.toolkit.calls import Filter, Resource, Validation, map_fields, parameters, rejection, validators
from xybern.adapters.toolkit.runs import SCOPE

_declared = lru_cache(maxsize=1024)(parameters.of_model)


def describe(tool: Any) -> Tool:
    return Tool(tool.name, tool.description, dict(tool.schema.get("parameters", {})))


def runs_agents(tool: Any) -> bool:
    return type(tool).__module__.startswith("autogen_agentchat.tools.")


def _is_no_action(tool: Any) -> bool:
    """A transfer tool has been decided further out, as the hand-off."""
    return (
        runs_agents(tool)
        or getattr(getattr(tool, "_func", None), "__module__", "") == "autogen_agentchat.base._handoff"
    )


def read_named(workbenches: Sequence[Any], name: str, given: Any) -> ToolCall:
    """This reads a call by name. Only a static workbench says what its tools are without being awaited."""
    for workbench in workbenches:
        own_name = getattr(workbench, "_override_name_to_original", {}).get(name, name)
        tools = getattr(workbench, "_tools", None) if type(workbench).__module__.startswith("autogen_core.") else None
        for tool in tools or ():
            if tool.name == own_name:
                return _read(tool, given)
        if own_name != name:
            return ToolCall(own_name, given, context=Resource(workbench))
    return ToolCall(name, given, context=Resource(*workbenches))


def answering(call: ToolCall, asked: Any) -> ToolCall:
    """This is for a layer that answers the model's `FunctionCall` with a `FunctionExecutionResult`."""

    def tell(text: str) -> Any:
        from autogen_core.models import FunctionExecutionResult

        return FunctionExecutionResult(content=text, call_id=asked.id, name=asked.name, is_error=True)

    call.tell, call.ending, call.reshape = tell, _ending, partial(_reshape, "content")
    return call


def _read(tool: Any, given: Any) -> ToolCall:
    model = tool.args_type()
    if not type(tool).run_json.__module__.startswith("autogen_core."):  # its own may read what the model drops
        return ToolCall(
            tool.name,
            _declared(model).received(given, as_declared=False),
            context=_context(tool),
            describe=partial(describe, tool),
        )
    return ToolCall(
        tool.name,
        _declared(model).received(given),
        delegates=_is_no_action(tool),
        context=_context(tool),
        describe=partial(describe, tool),
        validate=partial(rejection, model.model_validate, given),
        validation=None if _is_no_action(tool) else _validation(tool, given),
    )


def _context(tool: Any) -> Resource:
    return Resource(tool, vars(tool).get("_func"))


def _validation(tool: Any, /, args: Any, *_: Any, **__: Any) -> Validation | None:
    model = tool.args_type()
    return validators.by_model(model, args) if _declared(model).converts(args) else None


def _read_json(
    tool: Any, /, args: Any, cancellation_token: Any = None, call_id: str | None = None, **_: Any
) -> ToolCall:
    """Only a call that a model asked for has an id."""
    call = _read(tool, args)
    call.rebuild = lambda judged: (
        (tool, _declared(tool.args_type()).given(judged, {}), cancellation_token, call_id),
        {},
    )
    call.tell = None if call_id is None else str
    return call


def _read_run(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall:
    """An override may give its parameters other names."""
    given = next(value for value in (*args, *kwargs.values()) if type(value).__name__ != "CancellationToken")
    given = dict(given) if hasattr(given, "model_fields_set") else given
    return ToolCall(
        tool.name, given, delegates=_is_no_action(tool), context=_context(tool), describe=partial(describe, tool)
    )


def _read_workbench(workbench: Any, /, name: str, arguments: Any = None, *rest: Any, **options: Any) -> ToolCall:
    def tell(text: str) -> Any:
        from autogen_core.tools import TextResultContent, ToolResult

        return ToolResult(name=name, result=[TextResultContent(content=text)], is_error=True)

    call = read_named([workbench], name, arguments or {})
    call.ending, call.reshape = _ending, partial(_reshape, "result")
    call.tell = tell if options.get("call_id") or any(rest[1:]) else None
    return call


def _read_tool_agent(agent: Any, /, message: Any, ctx: Any) -> ToolCall | None:
    if type(message).__name__ != "FunctionCall":
        return None
    tool = next((tool for tool in agent._tools if tool.name == message.name), None)
    return None if tool is None else answering(_read(tool, parameters.from_json(message.arguments)), message)


def _read_code(executor: Any, /, code_blocks: Any, *_: Any, **__: Any) -> ToolCall:
    """Named as AutoGen names the tool that wraps an executor, so that one rule covers both."""

    def tell(text: str) -> Any:
        from autogen_core.code_executor import CodeResult

        return CodeResult(exit_code=1, output=text)

    arguments: Mapping[str, Any] = {
        part: [getattr(block, part) for block in code_blocks] for part in ("code", "language")
    }
    if len(code_blocks) == 1:
        arguments = {part: values[0] for part, values in arguments.items()}
    scope = SCOPE.get()
    return ToolCall(
        "CodeExecutor",
        arguments,
        context=Resource(executor),
        tell=tell if scope.agent and not scope.active_call else None,
    )


def _ending(end: Any) -> Ending | None:
    return "failed" if getattr(end, "is_error", False) else None


def _reshape(field: str, result: Any, change: Filter) -> Any:
    return map_fields(result, change, field)


_TOOLS = "autogen_core.tools._base"
_guard_json = validators.guard_validating(_TOOLS, _validation)
HOOKS = [
    Guard(_TOOLS, "BaseTool.run_json", _read_json, subclasses="also", wrap=_guard_json),
    Guard(_TOOLS, "BaseStreamTool.run_json_stream", _read_json, subclasses="also", wrap=_guard_json),
    Guard(_TOOLS, "BaseTool.run", _read_run, subclasses="only"),
    Guard(_TOOLS, "BaseStreamTool.run_stream", _read_run, subclasses="only"),
    Guard("autogen_core.tools._workbench", "Workbench.call_tool", _read_workbench, subclasses="only"),
    Guard("autogen_core.tool_agent._tool_agent", "ToolAgent.on_message_impl", _read_tool_agent),
    Guard("autogen_core.code_executor._base", "CodeExecutor.execute_code_blocks", _read_code, subclasses="only"),
]
