"""In Agno, a team is the agent that leads it, and each member's run is a hand-off from it."""

from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any

from xybern.adapters import Adapter, AgentRun, Discovery, Found, Function, Guard, Patch
from xybern.adapters.agno import tools
from xybern.adapters.toolkit.calls import BoundedCache
from xybern.adapters.toolkit.guards import guarded_lazily
from xybern.adapters.toolkit.runs import SCOPE, last_request, workflows

_generated = BoundedCache()  # It holds the session ids that Agno has made up.


def _noting_generated(initialize: Function) -> Function:
    @wraps(initialize)
    def initialize_and_note(*args: Any, **kwargs: Any) -> Any:
        owner = args[0] if args else kwargs.get("agent") or kwargs["team"]
        before, ids = owner.session_id, initialize(*args, **kwargs)
        if owner.session_id != before:  # Agno keeps an id for later runs only if it has made it up.
            _generated.put(owner.session_id, True)
        return ids

    return initialize_and_note


def _in_session(run: AgentRun, options: dict[str, Any]) -> AgentRun:
    run.conversation = getattr(options.get("run_context"), "session_id", None)
    run.conversation_is_generated = run.conversation in _generated
    return run


def _read_run(resumes: bool, *args: Any, **kwargs: Any) -> AgentRun:
    agent = args[0] if args else kwargs.get("agent") or kwargs["team"]
    given = getattr(getattr(kwargs.get("run_response"), "input", None), "input_content", None)
    run = AgentRun(
        agent.name,
        request=partial(last_request, given),
        resumes=resumes,
        swallowed=SCOPE.get().active_call is None,
    )
    return workflows.as_agent(_in_session(run, kwargs))


def _read_outsider(agent: Any, /, input: Any = None, **_: Any) -> AgentRun:
    """The agent is on another server, or of another framework. Asking a remote one its name would be a request."""
    name = vars(agent).get("agent_id") or vars(agent).get("team_id") or agent.name
    return workflows.as_agent(
        AgentRun(name, request=partial(last_request, input), swallowed=SCOPE.get().active_call is None)
    )


def _read_continued(agent: Any, /, *_: Any, **__: Any) -> AgentRun:
    return _read_outsider(agent)


def _read_workflow(resumes: bool, workflow: Any, /, *_: Any, **kwargs: Any) -> AgentRun:
    run = AgentRun(
        None,
        request=partial(last_request, getattr(kwargs.get("execution_input"), "input", None)),
        resumes=resumes,
    )
    return workflows.as_stage(_in_session(run, kwargs))


def _read_steps(steps: Any, /, *_: Any, **__: Any) -> AgentRun:
    return workflows.as_stage(AgentRun(None), side_by_side=type(steps).__name__ == "Parallel")


def _find(agent: Any) -> Iterator[Found]:
    yield Found(agent.name, tools.described(agent.tools))


def _canary(name: str, body: Callable[[], str]) -> object:
    from agno.tools import function

    return function.FunctionCall(function=function.Function.from_callable(body, name=name), arguments={}).execute()


def _four_ways(module: str, path: str, read: Callable[..., AgentRun], optional: bool = False) -> list[Guard]:
    """Agno writes everything sync and async, streamed and not."""
    paths = [path.format(a) + stream for a in ("", "a") for stream in ("", "_stream")]
    return [Guard(module, path, read, optional=optional) for path in paths]


_FUNCTIONS, _WORKFLOW = "agno.tools.function", "agno.workflow.workflow"
ADAPTER = Adapter(
    tested="agno 2.5 to 3.1",
    hooks=[
        Guard(_FUNCTIONS, "FunctionCall.execute", tools.read_execute, wrap=tools.guard_execute),
        Guard(_FUNCTIONS, "FunctionCall.aexecute", tools.read_execute, wrap=tools.guard_execute),
        *_four_ways("agno.agent._run", "_{}run", partial(_read_run, False)),
        *_four_ways("agno.agent._run", "_{}continue_run", partial(_read_run, True)),
        *_four_ways("agno.team._run", "_{}run", partial(_read_run, False)),
        *_four_ways("agno.team._run", "_{}continue_run", partial(_read_run, True)),
        *_four_ways(_WORKFLOW, "Workflow._{}execute", partial(_read_workflow, False)),
        *_four_ways(_WORKFLOW, "Workflow._{}continue_execute", partial(_read_workflow, True), optional=True),
        *(
            guard
            for kind in ("Parallel", "Steps", "Loop", "Condition", "Router")
            for guard in _four_ways(f"agno.workflow.{kind.lower()}", kind + ".{}execute", _read_steps)
        ),
        Guard("agno.agent.remote", "RemoteAgent.arun", _read_outsider, wrap=guarded_lazily),
        Guard("agno.team.remote", "RemoteTeam.arun", _read_outsider, wrap=guarded_lazily),
        Guard("agno.agent.remote", "RemoteAgent.acontinue_run", _read_continued, wrap=guarded_lazily),
        Guard("agno.team.remote", "RemoteTeam.acontinue_run", _read_continued, optional=True, wrap=guarded_lazily),
        Guard("agno.agents.base", "BaseExternalAgent._arun_non_stream", _read_outsider, optional=True),
        Guard("agno.agents.base", "BaseExternalAgent._arun_stream", _read_outsider, optional=True),
        Patch("agno.agent._run", "initialize_session", _noting_generated),
        Patch("agno.team._init", "_initialize_session", _noting_generated),
        Patch(_WORKFLOW, "Workflow._initialize_session", _noting_generated),
        Discovery("agno.agent.agent", "Agent", _find, changed_by=("add_tool", "set_tools")),
        Discovery("agno.team.team", "Team", _find, changed_by=("add_tool", "set_tools")),
    ],
    canary=_canary,
)
