"""In LangGraph, a named graph is an agent, and one starting inside or after another is a hand-off.

Its tools are LangChain's.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial, wraps
from typing import Any

from xybern.adapters import Adapter, AgentRun, Discovery, Ending, Found, Guard, Patch
from xybern.adapters.langchain import describe, ending, thread_of, transfer_target
from xybern.adapters.langgraph import holds
from xybern.adapters.langgraph.runs import NodeRun, RunTracker
from xybern.adapters.toolkit.runs import (
    GRAPH_PAUSE,
    SCOPE,
    Scope,
    agent_key,
    in_turn,
    last_request,
    left_in_control,
    recall,
)
from xybern.exceptions import PolicyBlocked

_UNNAMED = "LangGraph"
_TRANSFERRED = "Successfully transferred to "


def _read_stream(graph: Any, /, input: Any, config: Any = None, **_: Any) -> AgentRun:
    from langchain_core.runnables.config import var_child_runnable_config

    ambient = var_child_runnable_config.get() or {}
    place = {**ambient.get("metadata", {}), **((config or {}).get("metadata") or {})}
    turn = NodeRun(
        place.get("langgraph_step", 0), place.get("langgraph_node", ""), place.get("langgraph_checkpoint_ns", "")
    )
    outer, name = SCOPE.get(), _name(graph)
    tracker = outer.state if isinstance(outer.state, RunTracker) else None
    resumes = input is None or type(input).__name__ == "Command"

    def begin(scope: Scope) -> RunTracker:
        acts = name is not None or _is_agent(graph)
        own = tracker.left_by(graph, turn) if tracker else scope.state
        if not isinstance(own, RunTracker):
            own = RunTracker(
                graph, scope.agent is not None, resumed=tracker.resumed_blind and not acts if tracker else resumes
            )
        if tracker is not None:
            tracker.note(turn, scope if acts else None, own)
        return own

    def end(result: Any) -> Ending | None:
        how = ending(result)
        turn.end(failed=how is None and isinstance(result, Exception))
        return how

    after = tracker.sources(turn) if tracker is not None else []
    if tracker is not None and tracker.resumed_blind and not after:
        after = _sources_before_pause(name, input, tracker.graphs_before(turn.node), outer)
    elif tracker is not None and not after and name is not None and _active_in_swarm(input) == name:
        after = left_in_control(name, [*(_speakers(input) or _transfers(input, tracker)), name], outer)
    return AgentRun(
        name,
        request=partial(last_request, _messages(input)),
        after=after,
        resumes=resumes,
        begin=begin,
        id=turn.task or None,
        conversation=thread_of(config) or thread_of(getattr(graph, "config", None)) or thread_of(ambient),
        pause=GRAPH_PAUSE.get(),
        ending=end,
        scope=outer.for_user(user) if (user := _authenticated(config)) else None,
    )


def _authenticated(config: Any) -> str | None:
    """LangGraph's server gives a run its user as an object, which nothing in a request's JSON could imitate."""
    user = ((config or {}).get("configurable") or {}).get("langgraph_auth_user")
    return getattr(user, "identity", None) if getattr(user, "is_authenticated", True) else None


def _name(graph: Any) -> str | None:
    return None if graph.name in (None, _UNNAMED) else str(graph.name)


def _tool_nodes(graph: Any) -> Iterator[Mapping[str, Any]]:
    for node in getattr(graph, "nodes", {}).values():
        if isinstance(tools := getattr(getattr(node, "bound", None), "tools_by_name", None), dict):
            yield tools


def _is_agent(graph: Any) -> bool:
    """This says whether an unnamed graph acts, rather than only prepares or routes."""
    return any(True for _ in _tool_nodes(graph)) or bool({"model", "agent"} & getattr(graph, "nodes", {}).keys())


def _messages(state: Any) -> Any:
    if isinstance(state, Mapping):
        return state.get("messages", state.get("input"))
    return state if isinstance(state, str | list) else getattr(state, "messages", None)


def _active_in_swarm(state: Any) -> Any:
    """A new message goes straight to that agent."""
    return state.get("active_agent") if isinstance(state, Mapping) else None


def _speakers(state: Any, since_asked: bool = False) -> list[str]:
    messages, names = _messages(state), list[str]()
    for message in messages if isinstance(messages, list) else ():
        kind = getattr(message, "type", None)
        if kind == "ai" and message.name:
            names.append(message.name)
        elif kind == "human" and since_asked:
            names.clear()
    return names


def _transfers(state: Any, tracker: RunTracker) -> list[str]:
    """This is for a swarm whose agents do not sign their messages, as in LangChain 1.0."""
    messages = _messages(state) or ()
    results = [
        m.text for m in messages if getattr(m, "type", None) == "tool" and str(m.name).startswith("transfer_to_")
    ]
    targets = [text.removeprefix(_TRANSFERRED) for text in results if text.startswith(_TRANSFERRED)]
    return [*tracker.first_in_swarm(), *targets] if targets else []


def _sources_before_pause(agent: str | None, state: Any, earlier: Iterator[Any], outer: Scope) -> list[Scope]:
    """In a new process, this is whoever spoke last, or else all who could have made a hand-off that the
    ledger lacks.
    """
    names, handed = _speakers(state)[-1:], outer.team.hops if outer.team else {}
    if not names and agent is not None and agent_key(agent) not in handed:
        names = list(filter(None, map(_name, earlier)))
    handed = handed or recall(in_turn(_speakers(state, since_asked=not _active_in_swarm(state))), outer)
    return [Scope(name, handed.get(agent_key(name), outer.hops)) for name in names]


def _never_on_refusals(should_retry: Callable[[Any, Exception], bool]) -> Callable[[Any, Exception], bool]:
    """A node that is run again would be refused again, after repeating the calls that were allowed."""
    return wraps(should_retry)(
        lambda policy, error: not isinstance(error, PolicyBlocked) and should_retry(policy, error)
    )


def _find(graph: Any) -> Iterator[Found]:
    tools = {
        name: partial(describe, tool)
        for node in _tool_nodes(graph)
        for name, tool in node.items()
        if transfer_target(tool) is None
    }
    if tools or _name(graph):
        yield Found(_name(graph), tools)


def _canary(name: str, body: Callable[[], str]) -> object:
    from langchain_core.messages import AIMessage
    from langchain_core.tools import StructuredTool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    tools = ToolNode([StructuredTool.from_function(body, name=name, description="A canary")])
    graph = StateGraph(MessagesState).add_node("tools", tools).add_edge(START, "tools").compile(name="canary")
    return graph.invoke({"messages": [AIMessage("", tool_calls=[{"name": name, "args": {}, "id": "1"}])]})


ADAPTER = Adapter(
    tested="langgraph 1.0 to 1.3",
    hooks=[
        Guard("langgraph.pregel.main", "Pregel.stream", _read_stream),
        Guard("langgraph.pregel.main", "Pregel.astream", _read_stream),
        Guard("langgraph.pregel.remote", "RemoteGraph.stream", _read_stream),
        Guard("langgraph.pregel.remote", "RemoteGraph.astream", _read_stream),
        Patch("langgraph.pregel._retry", "_should_retry_on", _never_on_refusals, optional=True),
        *holds.HOOKS,
        Discovery("langgraph.graph.state", "CompiledStateGraph", _find, built_by="StateGraph.compile"),
    ],
    canary=_canary,
)
