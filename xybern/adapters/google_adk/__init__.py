"""In Google's Agent Development Kit, workflows, and the agents that only order others, are stages and not agents."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec import Struct

from xybern.adapters import Adapter, AgentRun, Discovery, Ending, Found, Guard, Patch
from xybern.adapters.google_adk import tools
from xybern.adapters.toolkit.calls import kinds_of, validators
from xybern.adapters.toolkit.runs import SCOPE, agent_key, left_in_control, text_of, workflows

_ONLY_ORDER = {"SequentialAgent", "LoopAgent", "ParallelAgent"}


class _Routing(Struct):
    graph: Any  # of the node's own parts, if it is a workflow
    route: Any = None  # which the node chose as it ended


def _read_runner(runner: Any, /, *, session_id: str | None = None, new_message: Any = None, **options: Any) -> AgentRun:
    parts = getattr(new_message, "parts", None) or []
    run = AgentRun(
        None,
        request=partial(text_of, parts),
        resumes=any(part.function_response for part in parts) or options.get("invocation_id") is not None,
        conversation=session_id or getattr(options.get("session"), "id", None),
    )
    return workflows.as_stage(run)


def _read_agent(agent: Any, /, parent_context: Any) -> AgentRun:
    return _run_of(agent, parent_context)


def _read_node(node: Any, /, *, ctx: Any, node_input: Any) -> AgentRun:
    routing = _Routing(getattr(node, "graph", None))
    run = _run_of(node, ctx, node_input, _senders(node.name), routing)
    end_stage = run.ending

    def ending(end: object) -> Ending | None:
        routing.route = ctx.route
        return end_stage(end) if end_stage else None

    run.ending = ending
    return run


def _senders(name: str) -> list[str] | None:
    """This gives the nodes of a graph that have taken an edge to this one, or None if no edge leads to it."""
    outer = workflows.current()
    graph = outer.subject.graph if outer and outer.subject else None
    edges = [edge for edge in graph.edges if edge.to_node.name == name] if graph else []
    if not outer or not graph or not edges:
        return None
    ran = [(edge, part) for edge in edges if (part := outer.parts.get(edge.from_node.name))]
    return [
        edge.from_node.name
        for edge, part in ran
        if edge.route is None or name in graph.get_next_pending_nodes(part.key, part.subject.route)
    ]


def _run_of(
    node: Any, context: Any, given: Any = None, follows: list[str] | None = None, routing: _Routing | None = None
) -> AgentRun:
    kinds = kinds_of(node)
    if ("BaseAgent" not in kinds or kinds & _ONLY_ORDER) and not _is_awaited(node.name):
        side_by_side = bool(kinds & {"ParallelAgent", "_ParallelWorker"})
        return workflows.as_stage(AgentRun(None), node.name, follows, side_by_side, routing)
    run = AgentRun(node.name, request=partial(_request, context, given))
    workflows.as_agent(run, node.name, follows, routing)
    scope = SCOPE.get()
    if not run.after and scope.agent is None and scope.team and agent_key(node.name) not in scope.team.hops:
        run.after = left_in_control(node.name, _in_control(node, context), scope)
    return run


def _in_control(agent: Any, context: Any) -> list[str]:
    """Who has had control, in order. A new message, or the answer to a pause, goes straight to the last of them."""
    if getattr(agent, "parent_agent", None) is None:
        return []
    events, branch = context.session.events, f"{context.branch}."
    asked = [
        index for index, event in enumerate(events) if event.author == "user" and not event.get_function_responses()
    ]
    agents: list[str] = []
    for index, event in enumerate(events):
        in_this_run = event.invocation_id == context.invocation_id or index > max(asked[-1:], default=-1)
        if target := event.actions.transfer_to_agent:
            agents += [event.author, target]
        elif in_this_run and getattr(event.content, "role", None) == "model":
            agents += [event.author] if not event.branch or branch.startswith(f"{event.branch}.") else []
    return agents


def _is_awaited(name: str) -> bool:
    """Whatever was handed control by name holds the grant, and passes it down."""
    team = SCOPE.get().team
    return team is not None and any(target == agent_key(name) for _, target, _ in team.transfers)


def _request(context: Any, given: Any) -> str | None:
    content = given or context.user_content
    return text_of(getattr(content, "parts", content))


def _find(agent: Any) -> Iterator[Found]:
    yield Found(agent.name, tools.described(agent.tools))


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    from google.adk.tools.function_tool import FunctionTool

    tool = FunctionTool(body)
    tool.name = name
    return asyncio.run(tool.run_async(args={}, tool_context=None))


_FUNCTION_TOOL = "google.adk.tools.function_tool"
ADAPTER = Adapter(
    tested="google-adk 1.25 to 2.17",
    hooks=[
        Guard("google.adk.tools.base_tool", "BaseTool.run_async", tools.read_tool, "only", wrap=tools.guard_tool),
        Patch(_FUNCTION_TOOL, "FunctionTool._preprocess_args", validators.once, "also"),
        Patch(_FUNCTION_TOOL, "FunctionTool._preprocess_args_with_validation", validators.once, "also", optional=True),
        Patch("google.adk.tools.base_toolset", "BaseToolset.get_tools_with_prefix", tools.noting_own_names),
        Guard("google.adk.code_executors.base_code_executor", "BaseCodeExecutor.execute_code", tools.read_code, "only"),
        Guard("google.adk.runners", "Runner.run_async", _read_runner),
        Guard("google.adk.runners", "Runner.run_live", _read_runner),
        Guard("google.adk.agents.base_agent", "BaseAgent.run_async", _read_agent, "also"),
        Guard("google.adk.agents.base_agent", "BaseAgent.run_live", _read_agent),
        Discovery("google.adk.agents.llm_agent", "LlmAgent", _find),
    ],
    by_major={
        1: [],
        2: [
            Guard("google.adk.workflow._base_node", "BaseNode.run", _read_node),
            Guard("google.adk.workflow._llm_agent_wrapper", "_dispatch_task_fc", tools.read_task),
        ],
    },
    canary=_canary,
)
