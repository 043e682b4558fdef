"""AgentChat's agents, and the calls that their models make."""

from collections.abc import Iterator
from functools import partial, wraps
from typing import Any

from xybern.adapters import AgentRun, Discovery, Found, Function, Guard, Patch, ToolCall
from xybern.adapters.autogen import teams
from xybern.adapters.autogen.tools import answering, describe, read_named, runs_agents
from xybern.adapters.toolkit.calls import Filter, parameters
from xybern.adapters.toolkit.runs import SCOPE, transcripts
from xybern.exceptions import PolicyBlocked


class _AgentTurn:
    """This is the state of an agent's run."""

    def __init__(self, agent: Any) -> None:
        self.agent = agent
        self.refused: set[str] = set()  # hand-off tools


def _read_agent(agent: Any, /, *args: Any, **kwargs: Any) -> AgentRun | None:
    if teams.is_person(agent):
        return None
    outer, messages = SCOPE.get(), args[0] if args else kwargs.get("messages", ())
    senders = outer.state.senders(agent.name, messages) if isinstance(outer.state, teams.Chat) else []
    return AgentRun(
        agent.name,
        request=partial(teams.task_text, messages),
        after=[outer.member(sender) for sender in senders],
        begin=lambda _: _AgentTurn(agent),
    )


def _read_call(*, tool_call: Any, workbench: Any, handoff_tools: Any, agent_name: str, **_: Any) -> ToolCall:
    """An exception from here would leave the agent waiting for ever, so the model is always told."""
    name, given, turn = tool_call.name, parameters.from_json(tool_call.arguments), SCOPE.get().state
    is_transfer = any(tool.name == name for tool in handoff_tools)
    if is_transfer:
        target = turn.agent._handoffs[name].target
        call = ToolCall(name, given, delegates=True) if target == "user" else ToolCall(name, given, target=target)
    else:
        call = read_named(workbench, name, given)
    answering(call, tool_call)
    answer, ending, reshape = call.tell, call.ending, call.reshape
    assert answer and ending and reshape

    def tell(text: str) -> tuple[Any, Any]:
        if is_transfer:
            turn.refused.add(name)
        return tool_call, answer(text)

    def reshape_pair(pair: tuple[Any, Any], change: Filter) -> tuple[Any, Any]:
        result = reshape(pair[1], change)
        return pair if result is pair[1] else (tool_call, result)

    call.agent, call.must_tell, call.tell, call.reshape = agent_name, True, tell, reshape_pair
    if isinstance(turn, _AgentTurn):
        call.messages = lambda: transcripts.of_autogen(turn.agent._model_context._messages)
    call.content = lambda pair: pair[1]
    call.ending = lambda end: ending(end[1]) if isinstance(end, tuple) else None
    return call


def _closing_the_stream(execute: Function) -> Function:
    """This is for a call that could not even be read, and so cannot be answered."""

    @wraps(execute)
    async def execute_or_close(*, stream: Any, **options: Any) -> Any:
        try:
            return await execute(stream=stream, **options)
        except PolicyBlocked:
            stream.put_nowait(None)
            raise

    return execute_or_close


def _without_refused(check: Function) -> Function:
    """AutoGen hands off if the tool was called, whatever it answered."""

    @wraps(check)
    def check_allowed(*, handoffs: dict[str, Any], **options: Any) -> Any:
        turn = SCOPE.get().state
        if isinstance(turn, _AgentTurn) and turn.refused:
            handoffs = {name: handoff for name, handoff in handoffs.items() if name not in turn.refused}
            turn.refused.clear()
        return check(handoffs=handoffs, **options)

    return check_allowed


def _find(agent: Any) -> Iterator[Found]:
    static = [bench for bench in agent._workbench if type(bench).__module__.startswith("autogen_core.")]
    tools = [tool for bench in static for tool in bench._tools if not runs_agents(tool)]
    yield Found(agent.name, {tool.name: partial(describe, tool) for tool in tools})


_BASE, _ASSISTANT = "autogen_agentchat.agents._base_chat_agent", "autogen_agentchat.agents._assistant_agent"
HOOKS: list[Guard | Patch | Discovery] = [
    Guard(_BASE, "BaseChatAgent.on_messages", _read_agent, subclasses="only"),
    Guard(_BASE, "BaseChatAgent.on_messages_stream", _read_agent, subclasses="also"),
    Guard(_ASSISTANT, "AssistantAgent._execute_tool_call", _read_call),
    Patch(_ASSISTANT, "AssistantAgent._execute_tool_call", _closing_the_stream),
    Patch(_ASSISTANT, "AssistantAgent._check_and_handle_handoff", _without_refused),
    Discovery(_ASSISTANT, "AssistantAgent", _find),
]
