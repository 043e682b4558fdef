"""CrewAI's agents hand work off by delegating, by a task's context, and from one step of a flow to the next."""

from collections.abc import Iterator
from contextvars import ContextVar
from functools import partial, wraps
from itertools import takewhile
from typing import Any

from xybern.adapters import AgentRun, Discovery, Found, Function, Guard, Patch, ToolCall
from xybern.adapters.crewai.tools import AGENT_LOOP, delegates, describe, name_of
from xybern.adapters.toolkit.guards import in_asyncio, unless_ended
from xybern.adapters.toolkit.runs import SCOPE, Scope, as_agent, as_stage, current, last_request

_last_method: ContextVar[tuple[int, str] | None] = ContextVar("xybern_last_flow_method", default=None)


def _name(agent: Any) -> str | None:
    is_own_checker = agent.role == "Guardrail Agent" and not agent.tools
    return None if is_own_checker else agent.role.strip() or None


def _read_flow(flow: Any, /, inputs: Any = None, *_: Any, **__: Any) -> AgentRun | None:
    if _is_own_machinery(flow):
        return None
    return as_stage(AgentRun(None, request=lambda: "\n".join(map(str, (inputs or {}).values()))), subject={})


def _read_flow_method(flow: Any, /, method_name: str, *_: Any, **__: Any) -> AgentRun | None:
    """A listener runs in the task of the method that set it off, or in one started from there."""
    if _is_own_machinery(flow):
        return None
    senders = _senders()
    joined = [senders[trigger] for trigger in _joined(_condition(flow, method_name)) if trigger in senders]
    follows = [_last_method.get(), *joined]
    _last_method.set((id(flow), method_name))
    return as_stage(AgentRun(None), key=_last_method.get(), follows=follows)


def _senders() -> dict[str, tuple[int, str] | None]:
    """This gives the method behind each trigger so far in this flow."""
    subject = getattr(current(), "subject", None)
    return subject if isinstance(subject, dict) else {}


def _noting_triggers(find_listeners: Function) -> Function:
    """A trigger is the name of a method that has ended, or what a router returned."""

    @wraps(find_listeners)
    def note_and_find(flow: Any, /, trigger_method: str, *args: Any, **kwargs: Any) -> Any:
        if not _is_own_machinery(flow):
            is_method = trigger_method in flow._methods
            _senders()[trigger_method] = (id(flow), trigger_method) if is_method else _last_method.get()
        return find_listeners(flow, trigger_method, *args, **kwargs)

    return note_and_find


def _condition(flow: Any, method_name: str) -> Any:
    if hasattr(flow, "_definition"):
        method = flow._definition.methods.get(method_name)
        return method and (method.listen or method.start)
    return flow._listeners.get(method_name)


def _joined(condition: Any, in_join: bool = False) -> Iterator[str]:
    """Releases write the triggers of an `and_` as `{"and": …}`, `{"type": "AND", …}` or `("AND", …)`."""
    if isinstance(condition, str) and in_join:
        yield condition
    if isinstance(condition, tuple):
        condition = {"type": condition[0], "conditions": condition[1]}
    if isinstance(condition, dict):
        for part in (part for parts in condition.values() if isinstance(parts, list) for part in parts):
            yield from _joined(part, in_join or "and" in condition or condition.get("type") == "AND")


def _is_own_machinery(flow: Any) -> bool:
    """CrewAI's agent loop and its memory are flows too."""
    return type(flow).__module__.startswith(("crewai.agents.", "crewai.memory.", "crewai.experimental.agent_executor"))


def _read_tasks(crew: Any, /, tasks: Any, *_: Any, **__: Any) -> AgentRun:
    """By now the kickoff's inputs are in the descriptions."""
    return as_stage(AgentRun(None, request=lambda: "\n".join(task.description for task in tasks)), subject=list(tasks))


def _read_task(agent: Any, /, task: Any, context: str | None = None, *_: Any, **__: Any) -> AgentRun:
    run, stage = AgentRun(_name(agent), request=lambda: f"{task.description}\n{context or ''}".strip()), current()
    if stage is None or not isinstance(stage.subject, list):
        return _in_agent_loop(as_agent(run))
    if id(task) in stage.parts:  # a guardrail has sent it back
        return _in_agent_loop(as_agent(run, key=id(task), follows=[id(task)]))
    feeding = [done for done in _feeding(task, stage.subject) if done.output is not None] if context else []
    as_agent(run, key=id(task), follows=map(id, feeding))
    earlier_runs = {done.output.agent.strip() for done in feeding if id(done) not in stage.parts}  # or other crews
    run.after = [*run.after, *map(SCOPE.get().member, earlier_runs)]
    return _in_agent_loop(run)


def _in_agent_loop(run: AgentRun) -> AgentRun:
    note_turn = run.begin

    def begin(scope: Scope) -> object:
        if note_turn is not None:
            note_turn(scope)
        return AGENT_LOOP

    run.begin = begin
    return run


def _feeding(task: Any, tasks: list[Any]) -> list[Any]:
    """The tasks that it names as its context, or else those that ran last before it."""
    if isinstance(task.context, list) or not task.context:
        return task.context or []
    before = takewhile(lambda other: other is not task, tasks)
    done = [other for other in before if other.output is not None and other.output.raw][::-1]
    if task.async_execution:
        return [other for other in done if not other.async_execution][:1]
    return list(takewhile(lambda other: other.async_execution, done)) or done[:1]


def _read_messages(agent: Any, /, messages: Any, *_: Any, **__: Any) -> AgentRun:
    return _in_agent_loop(as_agent(AgentRun(_name(agent), request=partial(last_request, messages))))


def _read_kickoff(agent: Any, /, messages: Any, *_: Any, **__: Any) -> AgentRun | None:
    """On an event loop it only returns the coroutine of `kickoff_async`."""
    return None if in_asyncio() else _read_messages(agent, messages)


def _read_a2a_task(self: Any, task: Any, context: str | None, **_: Any) -> AgentRun:
    """With remote agents to turn to, one run is several of the plain kind, and the delegations between them."""
    return _read_task(self, task, context)


def _read_a2a_messages(self: Any, messages: Any, **_: Any) -> AgentRun:
    return _read_messages(self, messages)


def _read_delegation(endpoint: str, task_description: str, conversation_history: Any, **_: Any) -> ToolCall:
    """A remote agent is known by its address: the name on its card is only what it says of itself."""

    def tell(text: str) -> dict[str, Any]:
        from crewai.a2a.wrapper import TaskState

        return {"status": TaskState.failed, "error": text, "history": conversation_history}

    return ToolCall("handoff", {"instruction": task_description}, target=endpoint, tell=tell, must_tell=True)


def _find(agent: Any) -> Iterator[Found]:
    tools = [tool for tool in agent.tools or () if not delegates(tool)]
    yield Found(_name(agent), {name_of(tool): partial(describe, tool) for tool in tools})


_AGENT, _BASE, _LITE = "crewai.agent.core", "crewai.agents.agent_builder.base_agent", "crewai.lite_agent"
_A2A = "crewai.a2a.wrapper"
HOOKS: list[Guard | Patch | Discovery] = [
    Guard("crewai.flow.flow", "Flow.kickoff_async", _read_flow),
    Guard("crewai.flow.flow", "Flow._execute_method", _read_flow_method),
    Patch("crewai.flow.flow", "Flow._find_triggered_methods", _noting_triggers),
    Guard("crewai.crew", "Crew._execute_tasks", _read_tasks),
    Guard("crewai.crew", "Crew._aexecute_tasks", _read_tasks),
    Guard(_BASE, "BaseAgent.execute_task", _read_task, subclasses="only"),
    Guard(_BASE, "BaseAgent.aexecute_task", _read_task, subclasses="only"),
    Guard(_AGENT, "Agent.kickoff", _read_kickoff),
    Guard(_AGENT, "Agent.kickoff_async", _read_messages),
    Guard(_LITE, "LiteAgent.kickoff", _read_messages, optional=True),
    Guard(_A2A, "_execute_task_with_a2a", _read_a2a_task),
    Guard(_A2A, "_aexecute_task_with_a2a", _read_a2a_task),
    Guard(_A2A, "_kickoff_with_a2a", _read_a2a_messages),
    Guard(_A2A, "_akickoff_with_a2a", _read_a2a_messages),
    Guard("crewai.a2a.utils.delegation", "_aexecute_a2a_delegation_impl", _read_delegation),
    Patch("crewai.utilities.agent_utils", "_setup_before_llm_call_hooks", unless_ended),
    Discovery(_BASE, "BaseAgent", _find),
    Discovery(_LITE, "LiteAgent", _find, optional=True),
]
