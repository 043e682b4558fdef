"""In 1.x the program or the Brain picks each tool, so there is no model to tell. A team's members share one context."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from xybern.adapters import AgentRun, Discovery, Found, Guard, Tool, ToolCall
from xybern.adapters.toolkit.calls import Resource, once_for_each, parameters
from xybern.adapters.toolkit.runs import SCOPE, Scope


class _TeamRun:
    """This is one run of a team. Whoever ran last has left the context, and any messages, for the next."""

    def __init__(self) -> None:
        self.last: list[Scope] = []
        self.received: dict[str, Scope] = {}  # members who have been handed a message from the last one

    def note_run(self, scope: Scope) -> None:
        self.last, self.received = [scope], {}

    def note_received(self, name: str, scope: Scope) -> None:
        self.received[name] = scope


@once_for_each
def _parameters(tool: Any) -> parameters.ToolParameters:
    if hasattr(tool, "_func"):
        return parameters.of_function(tool._func)
    return parameters.ToolParameters(parameters.of_function(tool.execute).declared[1:])  # the first is the context


def _read_execute(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall:
    given = dict(kwargs)
    context = args[0] if args else given.pop("context", None)
    arguments = _parameters(tool).bound(args[1:], given)
    if not given and len(args) < 2 and not hasattr(tool, "_func") and (prompt := _prompt(context)):
        arguments["prompt"] = prompt  # all that the Brain gives a tool to act on
    call = ToolCall(tool.name, arguments, describe=partial(_describe, tool))
    call.context = Resource(tool, getattr(tool, "_func", None))
    if len(args) == 1:
        call.rebuild = lambda judged: ((tool, context), {name: judged[name] for name in given})
    return call


def _describe(tool: Any) -> Tool:
    schema = getattr(tool, "schema", None) or {}
    return Tool(tool.name, getattr(tool, "description", None) or None, schema.get("parameters"))


def _prompt(context: Any) -> str | None:
    prompt = getattr(context, "prompt", None)
    return prompt if isinstance(prompt, str) else None


def _read_runtime(runtime: Any, /, context: Any) -> AgentRun:
    return AgentRun(None, request=partial(_prompt, context))


def _read_team(team: Any, /, context: Any, **_: Any) -> AgentRun:
    return AgentRun(None, request=partial(_prompt, context), begin=lambda scope: _TeamRun())


def _read_agent(agent: Any, /, context: Any = None, *_: Any, **__: Any) -> AgentRun:
    run, tracker = AgentRun(agent.name, request=partial(_prompt, context)), SCOPE.get().state
    if isinstance(tracker, _TeamRun):
        run.after = [tracker.received[agent.name]] if agent.name in tracker.received else tracker.last
        run.begin, run.tell = tracker.note_run, lambda text: context  # the team goes on without it
    return run


def _read_receive(agent: Any, message: Any) -> AgentRun | None:
    """A message sets its recipient's code to work, ahead of any turn. Its `sender` is only what it claims."""
    if getattr(agent, "_receive", getattr(agent, "receive", None)) is None:
        return None
    content, tracker = message.content, SCOPE.get().state
    run = AgentRun(agent.name, request=lambda: content if isinstance(content, str) else None, tell=lambda text: None)
    if isinstance(tracker, _TeamRun):
        run.after, run.begin = tracker.last, partial(tracker.note_received, agent.name)
    return run


def _find_tools(registry: Any) -> Iterator[Found]:
    if registry.names:
        yield Found(None, {name: partial(_describe, registry.get(name)) for name in registry.names})


def _find_agent(agent: Any) -> Iterator[Found]:
    yield Found(agent.name, {})


def canary(name: str, body: Callable[[], str]) -> object:
    from xyberos.tools import FunctionTool, ToolRegistry

    return ToolRegistry([FunctionTool(name, body)]).execute(name, None)


HOOKS: list[Guard | Discovery] = [
    Guard("xyberos.contracts.tool", "Tool.execute", _read_execute, subclasses="only"),
    Guard("xyberos.contracts.agent", "Agent.run", _read_agent, subclasses="only"),
    Guard("xyberos.agents.multi_runtime", "MultiAgentRuntime.run", _read_team),
    Guard("xyberos.agents.multi_runtime", "MultiAgentRuntime._try_receive", _read_receive),
    Guard("xyberos.runtime.runtime", "Runtime.run", _read_runtime),
    Guard("xyberos.runtime.runtime", "Runtime.arun", _read_runtime),
    Discovery("xyberos.tools.registry", "ToolRegistry", _find_tools),
    Discovery("xyberos.agents.role_agent", "RoleAgent", _find_agent),
]
