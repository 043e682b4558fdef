"""Haystack's tools are met as they run, since many of its models speak no format that is read at the model call."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from xybern.adapters import Adapter, AgentRun, Guard, Tool, ToolCall
from xybern.adapters.toolkit.calls import Resource, kinds_of, once_for_each, parameters
from xybern.adapters.toolkit.runs import SCOPE, last_request

_IN_RUN = object()  # This is the state of a run's scope, in which a model is asking.

_parameters = once_for_each(lambda tool: parameters.of_function(tool.function or tool.async_function))


def _read_call(tool: Any, /, **given: Any) -> ToolCall:
    arguments = {name: value for name, value in _parameters(tool).received(given).items() if not _is_state(value)}
    from_model = SCOPE.get().state is _IN_RUN
    return ToolCall(
        tool.name,
        arguments,
        describe=lambda: Tool(tool.name, tool.description, tool.parameters),
        context=Resource(tool.function or tool.async_function),
        rebuild=lambda judged: ((tool,), {name: judged.get(name, value) for name, value in given.items()}),
        tell=partial(_fail, tool.name) if from_model else None,
    )


def _is_state(value: object) -> bool:
    return type(value).__module__.startswith("haystack.") and "State" in kinds_of(value)


def _fail(name: str, text: str) -> NoReturn:
    from haystack.tools.errors import ToolInvocationError

    raise ToolInvocationError(text, tool_name=name)


def _read_run(agent: Any, /, messages: Any = None, *_: Any, **__: Any) -> AgentRun:
    def request() -> str | None:
        return last_request([(message.role, message.text) for message in messages or ()])

    return AgentRun(None, request, begin=lambda _: _IN_RUN)


def _canary(name: str, body: Callable[[], str]) -> object:
    from haystack import tools

    return tools.Tool(name=name, description="A canary", parameters={"type": "object"}, function=body).invoke()


ADAPTER = Adapter(
    tested="haystack-ai 3.4",
    hooks=[
        Guard("haystack.tools.tool", "Tool.invoke", _read_call, "also"),
        Guard("haystack.tools.tool", "Tool.invoke_async", _read_call, "also", optional=True),
        Guard("haystack.components.agents.agent", "Agent.run", _read_run),
        Guard("haystack.components.agents.agent", "Agent.run_async", _read_run),
    ],
    canary=_canary,
)
