"""In Pydantic AI, a call is decided at the toolset that runs it, after every hook and wrapper, under the tool's own
name.

It has no transfer tool: a hand-off is a run that starts inside another, or follows another in a graph.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any, NoReturn

from xybern.adapters import Adapter, AgentRun, Discovery, Ending, Found, Function, Guard, Tool, ToolCall
from xybern.adapters.toolkit.calls import Resource, describe_hold, parameters
from xybern.adapters.toolkit.guards import InterceptionPoint, active, guarded, guarded_context
from xybern.adapters.toolkit.runs import BOOKMARK, text_of, transcripts, workflows
from xybern.exceptions import PolicyEscalated

# The modules of toolsets that only pass a call on, several of them in a row. Any other is taken to run it.
_PASSING_ON = re.compile(
    r"pydantic_ai\.(durable_exec\..+|toolsets\.(wrapper|combined|prefixed|renamed|approval_required|_dynamic"
    r"|_capability_owned|_deferred_wrapper|_deferred_capability_loader|_definition_gate|_tool_search))"
)


def _guard_toolset(call_tool: Function, point: InterceptionPoint) -> Function:
    return call_tool if _PASSING_ON.fullmatch(call_tool.__module__ or "") else guarded(call_tool, point)


def _read_tool(toolset: Any, /, name: str, tool_args: Any, ctx: Any, tool: Any) -> ToolCall:
    definition = tool.tool_def
    filled_in = hasattr(tool, "call_func")  # by its validator; a server fills in its own defaults later
    return ToolCall(
        getattr(tool, "original_name", None) or name,
        tool_args if filled_in else parameters.of_json_schema(definition.parameters_json_schema).received(tool_args),
        describe=lambda: Tool(name, definition.description, definition.parameters_json_schema),
        context=_context(toolset, name, ctx),
        rebuild=lambda judged: ((toolset, name, judged, ctx, tool), {}),
        id=ctx.tool_call_id,
        conversation=ctx.conversation_id,
        # A run that was given an id is in that conversation already. One that pauses goes on under the id that it has.
        conversation_is_generated=active.gate().settings.on_hold != "pause",
        pause=_defer if ctx.tool_call_id and getattr(ctx, "realtime_session", None) is None else None,
        tell=_fail if ctx.tool_call_id else None,
        ending=_ending,
        messages=lambda: transcripts.of_pydantic_ai(ctx.messages),
    )


def _context(toolset: Any, name: str, ctx: Any) -> Resource:
    tools = vars(toolset).get("tools")
    tool = tools.get(name) if isinstance(tools, dict) else None
    if tool is None or not hasattr(tool, "function_schema"):
        return Resource(toolset)
    return Resource(toolset, tool.function, ctx.deps if tool.takes_ctx else None)


def _read_output_function(
    function_schema: Any, *, run_context: Any, args: Any, wrap_validation_errors: bool = True
) -> ToolCall:
    return ToolCall(
        function_schema.name,
        args,
        describe=lambda: Tool(function_schema.name, function_schema.description, function_schema.json_schema),
        conversation=run_context.conversation_id,
        conversation_is_generated=True,
        tell=None if wrap_validation_errors else _ask_again,
    )


def _fail(text: str) -> str:
    """This does not raise `ModelRetry`, whose budget would end the run. Before `ToolFailed` there were only results."""
    from pydantic_ai import exceptions

    if hasattr(exceptions, "ToolFailed"):
        raise exceptions.ToolFailed(text)
    return text


def _defer(hold: PolicyEscalated) -> NoReturn:
    from pydantic_ai.exceptions import ApprovalRequired

    raise ApprovalRequired({BOOKMARK: describe_hold(hold)})


def _ask_again(text: str) -> NoReturn:
    from pydantic_ai.exceptions import ModelRetry

    raise ModelRetry(text)


def _ending(end: Any) -> Ending | None:
    return "paused" if type(end).__name__ in ("ApprovalRequired", "CallDeferred") else None


def _read_run(agent: Any, /, user_prompt: Any = None, **options: Any) -> AgentRun:
    history = options.get("message_history") or [options.get("conversation")]
    conversation = options.get("conversation_id") or getattr(history[-1], "conversation_id", None)
    run = AgentRun(
        agent.name,
        request=partial(text_of, user_prompt),
        resumes=options.get("deferred_tool_results") is not None,
        conversation=None if conversation == "new" else conversation,
    )
    return workflows.as_agent(run)


def _read_graph(iterator: Any, /, first_task: Any) -> AgentRun:
    return workflows.as_stage(AgentRun(None, request=partial(text_of, first_task.inputs)))


def _guard_graph(iter_graph: Function, point: InterceptionPoint) -> Function:
    """An agent's own loop is a graph too, and is left as it is."""
    guard = guarded(iter_graph, point)

    @wraps(iter_graph)
    def unless_an_agents(iterator: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_an_agents = type(iterator.state).__module__.startswith("pydantic_ai.")
        return (iter_graph if is_an_agents else guard)(iterator, *args, **kwargs)

    return unless_an_agents


def _read_realtime(agent: Any, /, model: Any, **options: Any) -> AgentRun:
    return _read_run(agent, **options)


def _guard_iter(function: Function, point: InterceptionPoint) -> Function:
    guard = guarded_context(function, point)

    @wraps(function)
    def named_first(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        # An unnamed agent takes the name of its caller's variable, and would find the guard in the caller's place.
        if kwargs.get("infer_name", True) and agent.name is None:
            agent._infer_name(inspect.currentframe())
        return guard(agent, *args, **{**kwargs, "infer_name": False})

    return named_first


def _find(agent: Any) -> Iterator[Found]:
    toolsets: list[Any] = []
    for toolset in agent.toolsets:
        toolset.apply(toolsets.append)
    held = [tools for toolset in toolsets if isinstance(tools := getattr(toolset, "tools", None), dict)]
    if agent.name is not None:  # otherwise it is named as it first runs
        yield Found(agent.name, {name: partial(_describe, tool) for tools in held for name, tool in tools.items()})


def _describe(tool: Any) -> Tool:
    return Tool(tool.name, tool.description, tool.function_schema.json_schema)


def _canary(name: str, body: Callable[[], str]) -> object:
    from pydantic_ai import Agent
    from pydantic_ai import Tool as FunctionTool
    from pydantic_ai.models.test import TestModel

    return Agent(TestModel(), name="canary", tools=[FunctionTool(body, name=name)]).run_sync("Go")


ADAPTER = Adapter(
    tested="pydantic-ai-slim 2.0 to 2.85",
    hooks=[
        Guard("pydantic_ai.toolsets.abstract", "AbstractToolset.call_tool", _read_tool, "only", wrap=_guard_toolset),
        Guard("pydantic_ai._output", "execute_output_function", _read_output_function),
        Guard("pydantic_ai.agent", "Agent.iter", _read_run, wrap=_guard_iter),
        Guard("pydantic_ai.agent", "Agent._open_realtime_session", _read_realtime, optional=True, wrap=guarded_context),
        Guard("pydantic_graph.graph_builder", "_GraphIterator.iter_graph", _read_graph, wrap=_guard_graph),
        Discovery("pydantic_ai.agent", "Agent", _find, changed_by=("tool", "tool_plain", "_infer_name")),
    ],
    canary=_canary,
)
