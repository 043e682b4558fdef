"""In a Strands graph, an agent is handed work by those whose output is put into its input."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import wraps
from operator import attrgetter
from typing import Any

from xybern.adapters import Adapter, AgentRun, Discovery, Found, Function, Guard, Patch
from xybern.adapters.strands import tools
from xybern.adapters.toolkit.calls import validators
from xybern.adapters.toolkit.guards import InterceptionPoint, guarded, guarded_like
from xybern.adapters.toolkit.runs import SCOPE, last_request, text_of, workflows


def _read_agent(agent: Any, /, prompt: Any = None, **_: Any) -> AgentRun:
    run = _run_of(agent, tools.name_of(agent), prompt)
    run.swallowed = workflows.current() is not None  # a swarm only notes that a member failed
    if SCOPE.get().active_call and hasattr(agent, "_interrupt_state"):  # its tool is entered again after an interrupt
        run.ending = lambda _: "paused" if agent._interrupt_state.activated else None
    return workflows.as_agent(run)


def _guard_remote(stream: Function, point: InterceptionPoint) -> Function:
    """One that was given no name takes its card's. It is about to fetch that anyway, and keeps it."""
    guard = guarded(stream, point)

    @wraps(stream)
    async def named_first(agent: Any, /, prompt: Any = None, **options: Any) -> AsyncIterator[Any]:
        if agent.name is None and prompt is not None:
            await agent.get_agent_card()
        async with aclosing(guard(agent, prompt, **options)) as events:
            async for event in events:
                yield event

    return named_first


def _read_team(team: Any, /, task: Any = None, *_: Any, **__: Any) -> AgentRun:
    return workflows.as_stage(_run_of(team, None, task), subject={})


def _run_of(runner: Any, name: str | None, prompt: Any) -> AgentRun:
    sessions = getattr(runner, "_session_manager", None) or getattr(runner, "session_manager", None)
    return AgentRun(
        name,
        request=lambda: last_request(prompt) or text_of(prompt),
        resumes=isinstance(prompt, list) and any(isinstance(p, dict) and "interruptResponse" in p for p in prompt),
        id=str(id(runner)),
        conversation=getattr(sessions, "session_id", None),
    )


def _read_direct_call(agent: Any, tool_use: Any, tool_results: Any, invocation_state: Any, *_: Any, **__: Any) -> Any:
    """It is a run of its own, so that a refusal reaches the program."""
    return AgentRun(tools.name_of(agent)) if tools.is_direct(agent, invocation_state) else None


def _read_node(graph: Any, /, node: Any, *_: Any, **__: Any) -> AgentRun:
    taken = getattr(workflows.current(), "subject", None) or {}
    edges = [(edge.from_node.node_id, edge.to_node.node_id) for edge in graph.edges]
    follows = [source for source, target in edges if target == node.node_id and taken.get((source, target), True)]
    was_interrupted = node.node_id in graph._interrupt_state.context
    if was_interrupted and node.node_id in getattr(workflows.current(), "parts", ()):  # it has its work already
        follows = [node.node_id]
    return workflows.as_stage(AgentRun(None), node.node_id, follows)


def _noting_answers(should_traverse: Function) -> Function:
    """Conditions are the program's own code, so we do not ask them again."""

    @wraps(should_traverse)
    def noted(edge: Any, *args: Any, **kwargs: Any) -> Any:
        taken = should_traverse(edge, *args, **kwargs)
        if isinstance(answers := getattr(SCOPE.get().state, "subject", None), dict):
            answers[edge.from_node.node_id, edge.to_node.node_id] = taken
        return taken

    return noted


def _find(agent: Any) -> Iterator[Found]:
    yield Found(tools.name_of(agent), tools.described(agent))


def _canary(name: str, body: Callable[[], str]) -> object:
    import asyncio

    from strands import tool

    async def call() -> list[Any]:
        return [event async for event in tool(name=name)(body).stream({"toolUseId": "1", "input": {}}, {})]

    return asyncio.run(call())


ADAPTER = Adapter(
    tested="strands-agents 1.30 to 1.72",
    hooks=[
        Guard("strands.types.tools", "AgentTool.stream", tools.read_stream, "only", wrap=tools.guard_stream),
        Patch("strands.tools.decorator", "FunctionToolMetadata.validate_input", validators.once),
        Guard(
            "strands.tools.decorator",
            "DecoratedFunctionTool.__call__",
            tools.read_call,
            wrap=guarded_like(attrgetter("_tool_func")),
        ),
        Guard("strands.tools.executors._executor", "ToolExecutor._stream", _read_direct_call),
        Guard("strands.agent.agent", "Agent.stream_async", _read_agent, "also"),
        Guard("strands.agent.a2a_agent", "A2AAgent.stream_async", _read_agent, optional=True, wrap=_guard_remote),
        Guard("strands.multiagent.base", "MultiAgentBase.stream_async", _read_team, "also"),
        Guard("strands.multiagent.graph", "Graph._execute_node", _read_node),
        Patch("strands.multiagent.graph", "GraphEdge.should_traverse", _noting_answers),
        Discovery("strands.agent.agent", "Agent", _find),
    ],
    canary=_canary,
)
