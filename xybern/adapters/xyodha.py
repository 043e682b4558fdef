"""xyodha's loop turns every error of a tool into a message for the model."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from xybern.adapters import Adapter, AgentRun, Discovery, Found, Guard, Patch, Tool, ToolCall
from xybern.adapters.toolkit.calls import Resource, once_for_each, parameters, tell_by_raising
from xybern.adapters.toolkit.guards import unless_ended
from xybern.adapters.toolkit.runs import SCOPE

_LOOP = object()  # the state of a run, which tells the model's calls from a tool's own
_NO_CONVERSATION = "default"


@once_for_each
def _parameters(tool: Any) -> parameters.ToolParameters:
    return parameters.of_function(getattr(tool, "fn", tool))  # a subclass may have only its own __call__


def _read_run(agent: Any, /, user_input: Any = None, *_: Any, **__: Any) -> AgentRun:
    return AgentRun(
        agent.config.name,
        request=lambda: user_input if isinstance(user_input, str) else None,
        begin=lambda scope: _LOOP,
        conversation=None if agent.session_id == _NO_CONVERSATION else str(agent.session_id),
    )


def _read_call(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall:
    call = ToolCall(tool.name, _parameters(tool).bound(args, kwargs), describe=partial(_describe, tool))
    call.context = Resource(tool, getattr(tool, "fn", None))
    if not args:
        call.rebuild = lambda judged: ((tool,), {name: judged[name] for name in kwargs})
    if SCOPE.get().state is _LOOP:
        call.tell, call.swallowed = tell_by_raising, True
    return call


def _describe(tool: Any) -> Tool:
    return Tool(tool.name, tool.description, tool.input_schema)


def _find(agent: Any) -> Iterator[Found]:
    yield Found(agent.config.name, {tool.name: partial(_describe, tool) for tool in agent.tools})


def _canary(name: str, body: Callable[[], str]) -> object:
    import xyodha.tools

    return xyodha.tools.Tool(body, name)()


ADAPTER = Adapter(
    tested="xyodha 0.1",
    hooks=[
        Guard("xyodha.tools", "Tool.__call__", _read_call, subclasses="also"),
        Guard("xyodha.agent", "Agent.run", _read_run, subclasses="also"),
        # Not sooner, so that each of the model's calls has an answer in the history.
        Patch("xyodha.agent", "Agent._request", unless_ended),
        Discovery("xyodha.agent", "Agent", _find),
    ],
    canary=_canary,
)
