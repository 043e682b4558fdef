"""LangGraph: a named graph is an agent, and one starting inside or after another is a hand-off.

Its tools are LangChain's. Nothing in a graph says "hand-off", so each run keeps a board of the agents that ran in it.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from xybern.adapters import Adapter, AgentRun, Discovery, Found, Guard
from xybern.adapters.langchain import describe, ending, thread_of, transfer_target
from xybern.adapters.messages import last_request
from xybern.gate.context import SCOPE, Scope
from xybern.model.names import agent_key

_UNNAMED = "LangGraph"


class _Turn(NamedTuple):
    step: int
    node: str
    task: str
    scope: Scope


class _Board:
    """The agents that have lately run as nodes of one graph."""

    def __init__(self, graph: Any, in_agent: bool, resumed: bool) -> None:
        self._edges: set[tuple[str, str]] = getattr(getattr(graph, "builder", None), "edges", set())
        self._in_agent = in_agent
        self._turns: list[_Turn] = []
        self.resumed_blind = resumed  # in a new process, which knows only what the ledger and the messages say

    def note(self, step: int, node: str, task: str, scope: Scope) -> None:
        earlier = max((turn.step for turn in self._turns if turn.step < step), default=step)
        self._turns = [turn for turn in self._turns if turn.step >= earlier]
        self._turns.append(_Turn(step, node, task, scope))
        self.resumed_blind = False

    def sources(self, step: int, node: str, task: str) -> list[Scope]:
        """Who passes control to this node. None of them, if it is the enclosing agent's own code that does."""
        if not self._in_agent and (same_node := [turn for turn in self._turns if turn.task == task]):
            return [same_node[-1].scope]
        latest = max((turn.step for turn in self._turns if turn.step < step), default=None)
        if self._in_agent and latest != step - 1:
            return []
        last_in_task = {turn.task: turn for turn in self._turns if turn.step == latest}.values()
        # Branches that run side by side do not instruct each other.
        linked = any((turn.node, node) in self._edges for turn in last_in_task)
        return [turn.scope for turn in last_in_task if not (linked and self._leads_elsewhere(turn.node, node))]

    def _leads_elsewhere(self, start: str, node: str) -> bool:
        ends = {end for source, end in self._edges if source == start}
        return bool(ends) and node not in ends


def _read_stream(graph: Any, /, input: Any, config: Any = None, **_: Any) -> AgentRun:
    from langchain_core.runnables.config import var_child_runnable_config

    ambient = var_child_runnable_config.get() or {}
    place = {**ambient.get("metadata", {}), **((config or {}).get("metadata") or {})}
    where = place.get("langgraph_step", 0), place.get("langgraph_node", ""), place.get("langgraph_checkpoint_ns", "")
    outer, name = SCOPE.get(), _name(graph)
    board = outer.state if isinstance(outer.state, _Board) else None
    resumes = input is None or type(input).__name__ == "Command"

    def begin(scope: Scope) -> _Board:
        if board is not None and (name is not None or _is_agent(graph)):
            board.note(*where, scope)
        if isinstance(scope.state, _Board):
            return scope.state
        return _Board(graph, scope.agent is not None, resumed=board.resumed_blind if board else resumes)

    after = board.sources(*where) if board is not None else []
    if board is not None and board.resumed_blind and not after:
        after = list(_last_speaker(input, outer))
    return AgentRun(
        name,
        request=partial(last_request, _messages(input)),
        after=after,
        resumes=resumes,
        begin=begin,
        id=where[2] or None,
        conversation=thread_of(config) or thread_of(getattr(graph, "config", None)) or thread_of(ambient),
        ending=ending,
    )


def _name(graph: Any) -> str | None:
    return None if graph.name in (None, _UNNAMED) else str(graph.name)


def _tool_nodes(graph: Any) -> Iterator[Mapping[str, Any]]:
    for node in getattr(graph, "nodes", {}).values():
        if isinstance(tools := getattr(getattr(node, "bound", None), "tools_by_name", None), dict):
            yield tools


def _is_agent(graph: Any) -> bool:
    """Of an unnamed graph: whether it acts, rather than only prepares or routes."""
    return any(True for _ in _tool_nodes(graph)) or bool({"model", "agent"} & getattr(graph, "nodes", {}).keys())


def _messages(state: Any) -> Any:
    if isinstance(state, Mapping):
        return state.get("messages", state.get("input"))
    return state if isinstance(state, str | list) else getattr(state, "messages", None)


def _last_speaker(state: Any, outer: Scope) -> Iterator[Scope]:
    messages = _messages(state)
    for message in reversed(messages if isinstance(messages, list) else []):
        if getattr(message, "type", None) == "ai" and message.name:
            known = outer.team.hops if outer.team else {}
            yield Scope(message.name, known.get(agent_key(message.name), outer.hops))
            return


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
        Discovery("langgraph.graph.state", "CompiledStateGraph", _find, built_by="StateGraph.compile"),
    ],
    canary=_canary,
)
