"""Every call ends in the tool's own `run_async`, after all callbacks: from a model, a live session or a workflow."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from xybern.adapters import Ending, Function, Tool, ToolCall
from xybern.adapters.toolkit.calls import (
    Resource,
    ToolParameters,
    Validation,
    lacking,
    once_for_each,
    parameters,
    validators,
)
from xybern.adapters.toolkit.runs import transcripts, workflows

_PLUMBING = {"finish_task", "set_model_response", "exit_loop", "task_completed", "stop_streaming"}
_OWN_NAME = "_xybern_own_name"


def read_tool(tool: Any, /, *, args: Any, tool_context: Any = None, **_: Any) -> ToolCall | None:
    own = _is_the_frameworks(tool)
    if own and tool.name in _PLUMBING:
        return None
    id = getattr(tool_context, "function_call_id", None)
    from_model = isinstance(id, str) and workflows.current() is None
    name = tool._mcp_tool.name if hasattr(tool, "_mcp_tool") else getattr(tool, _OWN_NAME, tool.name)
    return ToolCall(
        name,
        _parameters(tool).received(args),
        target=str(args.get("agent_name")) if own and name == "transfer_to_agent" else None,
        delegates=own and _runs_an_agent(tool),
        context=Resource(tool, vars(tool).get("func")),
        describe=partial(_describe, tool),
        validate=partial(_validate, tool, args) if from_model else None,
        rebuild=lambda judged: ((tool,), {"args": judged, "tool_context": tool_context}),
        id=id if from_model else None,
        tell=_error if from_model else None,
        ending=partial(_ending, tool_context) if from_model else None,
        messages=(lambda: transcripts.of_google_adk(tool_context.session.events)) if from_model else None,
    )


def _validation(tool: Any, /, *, args: Any, **_: Any) -> Validation | None:
    declared = _parameters(tool)
    if not declared.converts(args) and tool._preprocess_args.__module__.startswith("google.adk."):
        return None
    if not hasattr(tool, "_preprocess_args_with_validation"):
        return Validation(tool, args, partial(tool._preprocess_args, args), declared.received)
    check = partial(tool._preprocess_args_with_validation, args)  # which also gives a list of errors
    return Validation(tool, args, check, lambda made: declared.received(made[0]))


guard_tool = validators.guard_validating("google.adk.tools.function_tool", _validation)


def read_task(parent_agent: Any, fc: Any, ctx: Any) -> ToolCall:
    """Delegation to a sub-agent in task mode, whose tool is never run."""
    return ToolCall(fc.name, fc.args or {}, target=fc.name, id=fc.id, tell=_error)


def read_code(executor: Any, /, invocation_context: Any, code_execution_input: Any) -> ToolCall:
    return ToolCall("execute_code", {"code": code_execution_input.code}, tell=_code_error)


def noting_own_names(get_tools: Function) -> Function:
    """A toolset with a prefix makes renamed copies of its tools."""

    @wraps(get_tools)
    async def get_and_note(toolset: Any, /, *args: Any, **kwargs: Any) -> Any:
        tools = await get_tools(toolset, *args, **kwargs)
        for tool in tools if toolset.tool_name_prefix else ():
            vars(tool).setdefault(_OWN_NAME, tool.name.removeprefix(f"{toolset.tool_name_prefix}_"))
        return tools

    return get_and_note


def described(tools: list[Any]) -> dict[str, Callable[[], Tool]]:
    """Toolsets list their tools only in a run."""
    from google.adk.tools.function_tool import FunctionTool

    made = [FunctionTool(tool) if callable(tool) and not hasattr(tool, "run_async") else tool for tool in tools]
    actions = [tool for tool in made if hasattr(tool, "_get_declaration") and not _runs_an_agent(tool)]
    plumbing = {*_PLUMBING, "transfer_to_agent"}
    return {tool.name: partial(_describe, tool) for tool in actions if tool.name not in plumbing}


def _is_the_frameworks(tool: Any) -> bool:
    return (getattr(getattr(tool, "func", type(tool)), "__module__", None) or "").startswith("google.adk.")


def _runs_an_agent(tool: Any) -> bool:
    return type(tool).__module__ == "google.adk.tools.agent_tool"


def _parameters(tool: Any) -> ToolParameters:
    if not hasattr(tool, "_ignore_params"):
        return ToolParameters()
    drops_the_rest = type(tool).__name__ in ("FunctionTool", "LongRunningFunctionTool")
    return (_of_closed_function if drops_the_rest else _of_function)(tool.func, tool._ignore_params)


@once_for_each
def _of_closed_function(function: Any, injected: Any) -> ToolParameters:
    known = _of_function(function, injected)
    return ToolParameters(known.declared, known.injected, closed=bool(known.declared))


_of_function = once_for_each(parameters.of_function)


def _describe(tool: Any) -> Tool:
    declaration = tool._get_declaration()
    schema = declaration.parameters_json_schema
    if schema is None and declaration.parameters is not None:
        schema = declaration.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    return Tool(tool.name, tool.description, schema)


def _validate(tool: Any, args: Any) -> str | None:
    return lacking(tool.name, tool._get_mandatory_args(), args) if type(tool).__name__ == "FunctionTool" else None


def _error(text: str) -> dict[str, str]:
    return {"error": text}


def _code_error(text: str) -> Any:
    from google.adk.code_executors.code_execution_utils import CodeExecutionResult

    return CodeExecutionResult(stderr=text)


def _ending(context: Any, end: Any) -> Ending | None:
    actions, id = context.actions, context.function_call_id
    if id in actions.requested_tool_confirmations or id in actions.requested_auth_configs:
        return "paused"
    return "failed" if isinstance(end, dict) and end.get("error") else None
