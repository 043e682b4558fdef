"""Where the members of a chat or an orchestration take turns, each is handed work by the one before."""

from collections.abc import Iterator
from functools import partial, wraps
from typing import Any

from xybern.adapters import AgentRun, Discovery, Found, Function, Guard, Patch
from xybern.adapters.semantic_kernel.functions import REFUSED, describe, is_plumbing, name_of
from xybern.adapters.toolkit.calls import kinds_of
from xybern.adapters.toolkit.runs import SCOPE, as_agent, as_stage, last_request, text_of


def _name(agent: Any) -> str | None:
    """One that was given no name has a random one."""
    return str(agent.name) if "name" in agent.model_fields_set else None


def _read_agent(agent: Any, /, messages: Any = None, *_: Any, thread: Any = None, **__: Any) -> AgentRun:
    run = AgentRun(_name(agent), request=partial(_request, messages))
    if SCOPE.get().team is None:  # further in, threads are the orchestration's own
        run.conversation = getattr(thread, "_id", None)
    return as_agent(run)


def _request(messages: Any) -> str | None:
    """In an orchestration, it is another agent's answer."""
    last = messages[-1] if isinstance(messages, list) and messages else messages
    return last_request(messages) or text_of(getattr(last, "content", None))


def _read_orchestration(orchestration: Any, /, task: Any, runtime: Any) -> AgentRun:
    kinds, run = kinds_of(orchestration), AgentRun(None, request=partial(_request, task))
    if "HandoffOrchestration" in kinds:  # its transfer functions say who follows whom
        return run
    return as_stage(run, side_by_side="ConcurrentOrchestration" in kinds)


def _read_chat(chat: Any, /, *_: Any, **__: Any) -> AgentRun:
    return as_stage(AgentRun(None, request=partial(last_request, chat.history.messages)))


def _going_on_if_refused(end_turn: Function) -> Function:
    """The turn would end with neither a hand-off nor an answer, which crashes the orchestration."""

    @wraps(end_turn)
    async def end_turn_unless_refused(actor: Any, context: Any, next: Any) -> None:
        await end_turn(actor, context, next)
        if context.function_result is not None and REFUSED in context.function_result.metadata:
            context.terminate = False

    return end_turn_unless_refused


def _find(agent: Any) -> Iterator[Found]:
    functions = [function for plugin in agent.kernel.plugins.values() for function in plugin.functions.values()]
    actions = [function for function in functions if not function.is_prompt and not is_plumbing(function)]
    if actions or _name(agent):
        yield Found(_name(agent), {name_of(function): partial(describe, function) for function in actions})


_AGENT, _CHAT = "semantic_kernel.agents.agent", "semantic_kernel.agents.group_chat.agent_group_chat"
_ORCHESTRATION = "semantic_kernel.agents.orchestration"
HOOKS: list[Guard | Patch | Discovery] = [
    Guard(_AGENT, "Agent.get_response", _read_agent, subclasses="only"),
    Guard(_AGENT, "Agent.invoke", _read_agent, subclasses="only"),
    Guard(_AGENT, "Agent.invoke_stream", _read_agent, subclasses="only"),
    Guard(_CHAT, "AgentGroupChat.invoke", _read_chat, optional=True),
    Guard(_CHAT, "AgentGroupChat.invoke_stream", _read_chat, optional=True),
    Guard(f"{_ORCHESTRATION}.orchestration_base", "OrchestrationBase.invoke", _read_orchestration),
    Patch(f"{_ORCHESTRATION}.handoffs", "HandoffAgentActor._handoff_function_filter", _going_on_if_refused),
    Discovery(_AGENT, "Agent", _find),
]
