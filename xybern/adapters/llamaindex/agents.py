"""This covers agents and `AgentWorkflow`.

`run` is a plain function, where a held hand-off would block the loop, so it only begins the chain. An agent takes
control when its tools are first fetched, which is before its model reads anything, however control came to it.
"""

from collections.abc import Iterator
from functools import partial, wraps
from typing import Any

from xybern.adapters import AgentRun, Discovery, Found, Function, Guard, Patch, ToolCall
from xybern.adapters.llamaindex.contexts import Past
from xybern.adapters.llamaindex.steps import guard_run
from xybern.adapters.llamaindex.tools import describe, read_asked
from xybern.adapters.toolkit.runs import SCOPE, Scope, last_request, left_in_control, workflows
from xybern.exceptions import PolicyBlocked

_UNNAMED = "Agent"


class _Run:
    def __init__(self, workflow: Any, args: tuple[Any, ...], options: dict[str, Any]) -> None:
        self.workflow = workflow
        given = [*args, *(options.get(name) for name in ("user_msg", "chat_history", "ctx"))]
        self._given = [*given, getattr(options.get("start_event"), "user_msg", None)]
        self.past = Past(given)
        self.in_control: Scope | None = None

    def request(self) -> str | None:
        return next(filter(None, map(last_request, self._given)), None)

    def note(self, stage: workflows.Stage, scope: Scope) -> None:
        self.in_control, stage.given = scope, [scope]

    def path_to(self, name: str) -> list[str]:
        """A context that is used again starts with the agent last in control, which must not shed its grants so."""
        path = [getattr(self.workflow, "root_agent", name)]
        if path == [name]:
            return []
        agents = self.workflow.agents
        noted = [hop.target for holder in self.past.holders for hop in holder.hops if hop.target in agents]
        for target in noted or self.past.asked_for(agents):
            path += [target] if noted or _accepts(self.workflow, path[-1], target) else []
        return [*path, name]


def _current() -> _Run | None:
    run = getattr(workflows.current(), "subject", None)
    return run if isinstance(run, _Run) else None


def _name(name: str) -> str | None:
    return None if name == _UNNAMED else name


def _read_run(workflow: Any, /, *args: Any, **options: Any) -> AgentRun:
    run = _Run(workflow, args, options)
    start = AgentRun(None, request=run.request)
    start.has_past = run.past.exists or bool(options.get("chat_history")) or options.get("memory") is not None
    run.past.resume(start)
    return workflows.as_stage(start, subject=run)


def _read_own_turn(agent: Any, /, *_: Any, **__: Any) -> AgentRun | None:
    return _read_turn(agent, agent.name)


def _read_turn(workflow: Any, /, agent_name: str, *_: Any, **__: Any) -> AgentRun | None:
    stage, run, name = workflows.current(), _current(), _name(agent_name)
    if stage is None or run is None or run.workflow is not workflow or name is None:
        return None
    note = partial(run.note, stage)
    if run.in_control is not None:
        return None if run.in_control.agent == name else AgentRun(name, after=[run.in_control], begin=note)
    after = left_in_control(name, run.path_to(name), SCOPE.get())
    return AgentRun(name, request=run.request, after=after or stage.given, begin=note)


def _read_call(workflow: Any, /, ctx: Any, tool: Any, tool_input: Any) -> ToolCall:
    call, run = read_asked(tool, tool_input), _current()
    if run is not None and run.in_control is not None:
        call.agent = run.in_control.agent
    if call.delegates and call.action == "handoff" and _accepts(workflow, call.agent, tool_input.get("to_agent")):
        call.delegates, call.target = False, tool_input["to_agent"]
    return call


def _accepts(workflow: Any, source: str | None, target: Any) -> bool:
    """This says whether the workflow itself would let this hand-off happen."""
    allowed = workflow.agents[source].can_handoff_to if source in workflow.agents else None
    return isinstance(target, str) and target in workflow.agents and (allowed is None or target in allowed)


def _keeping_refusals(call_tool: Function) -> Function:
    """One from inside the tool has been made into its output."""

    @wraps(call_tool)
    async def call_or_raise(*args: Any, **kwargs: Any) -> Any:
        output = await call_tool(*args, **kwargs)
        if isinstance(refusal := getattr(output, "exception", None), PolicyBlocked):
            raise refusal
        return output

    return call_or_raise


def _find(agent: Any) -> Iterator[Found]:
    yield Found(_name(agent.name), {tool.metadata.name: partial(describe, tool) for tool in agent.tools or ()})


_AGENT, _WORKFLOW = "llama_index.core.agent.workflow.base_agent", "llama_index.core.agent.workflow.multi_agent_workflow"
HOOKS: list[Guard | Patch | Discovery] = [
    Guard(_AGENT, "BaseWorkflowAgent.run", _read_run, wrap=guard_run),
    Guard(_AGENT, "BaseWorkflowAgent.get_tools", _read_own_turn, subclasses="also"),
    Patch(_AGENT, "BaseWorkflowAgent._call_tool", _keeping_refusals),
    Guard(_AGENT, "BaseWorkflowAgent._call_tool", _read_call, subclasses="also"),
    Guard(_WORKFLOW, "AgentWorkflow.run", _read_run, wrap=guard_run),
    Guard(_WORKFLOW, "AgentWorkflow.get_tools", _read_turn, subclasses="also"),
    Patch(_WORKFLOW, "AgentWorkflow._call_tool", _keeping_refusals),
    Guard(_WORKFLOW, "AgentWorkflow._call_tool", _read_call, subclasses="also"),
    Discovery(_AGENT, "BaseWorkflowAgent", _find),
]
