"""smolagents tells the model of whatever a tool or a managed agent raises, and goes on."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial, wraps
from typing import Any, NoReturn

from xybern.adapters import Adapter, AgentRun, Discovery, Found, Function, Guard, Patch, Tool, ToolCall
from xybern.adapters.toolkit.calls import Resource, ToolParameters, once_for_each, parameters
from xybern.adapters.toolkit.runs import SCOPE

_IN_RUN = object()  # the state of a run's scope: a model is asking
_FINAL_ANSWER = "final_answer"


class Refused(Exception):
    """The model is told this. The framework catches it."""


def _read_call(tool: Any, /, *args: Any, sanitize_inputs_outputs: bool = False, **kwargs: Any) -> ToolCall | None:
    if tool.name == _FINAL_ANSWER:
        return None
    declared: ToolParameters = _parameters(tool)
    packed = len(args) == 1 and not kwargs and isinstance(args[0], dict) and args[0].keys() <= tool.inputs.keys()
    options = {"sanitize_inputs_outputs": True} if sanitize_inputs_outputs else {}
    from_model = SCOPE.get().state is _IN_RUN
    return ToolCall(
        tool.name,
        declared.received(args[0]) if packed else declared.bound(args, kwargs),
        describe=partial(_describe, tool),
        context=Resource(tool, tool.forward),
        rebuild=lambda judged: ((tool,), judged | options),
        tell=_tell if from_model else None,
        swallowed=from_model,
    )


@once_for_each
def _parameters(tool: Any) -> ToolParameters:
    is_pipeline = hasattr(tool, "pre_processor_class")
    declared = parameters.of_function(tool.encode if is_pipeline else tool.forward, {"self"})
    return declared if declared.declared else parameters.of_json_schema({"properties": tool.inputs})


def _tell(text: str) -> NoReturn:
    raise Refused(text)


def _describe(tool: Any) -> Tool:
    required = [name for name, schema in tool.inputs.items() if not schema.get("nullable")]
    return Tool(tool.name, tool.description, {"type": "object", "properties": tool.inputs, "required": required})


def _read_run(agent: Any, /, task: Any, *_: Any, **__: Any) -> AgentRun:
    managed = SCOPE.get().state is _IN_RUN
    run = AgentRun(agent.name, request=lambda: str(task), begin=lambda _: _IN_RUN, swallowed=managed)
    run.has_past = sum(type(step).__name__ == "TaskStep" for step in agent.memory.steps) > 1
    return run


def _read_step(agent: Any, /, *_: Any, **__: Any) -> AgentRun:
    return _read_run(agent, agent.task or "")


def _closing_quietly(run_stream: Function) -> Function:
    """The run yields from a `finally`, so closing it within a step is an error, which would hide the refusal."""

    @wraps(run_stream)
    def closable(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        steps = run_stream(*args, **kwargs)
        try:
            for step in steps:  # noqa: UP028 (`yield from` would close it, and not quietly)
                yield step
        finally:
            with suppress(RuntimeError):
                steps.close()
            steps.close()

    return closable


def _find(agent: Any) -> Iterator[Found]:
    tools = {name: partial(_describe, tool) for name, tool in agent.tools.items() if name != _FINAL_ANSWER}
    yield Found(agent.name, tools)


def _canary(name: str, body: Callable[[], str]) -> object:
    from smolagents import Tool as BaseTool

    members = {"name": name, "description": "A canary", "inputs": {}, "output_type": "string"}
    return type("Canary", (BaseTool,), members | {"forward": lambda self: body()})()()


_AGENTS = "smolagents.agents"
ADAPTER = Adapter(
    tested="smolagents 1.20 to 1.26",
    hooks=[
        Guard("smolagents.tools", "Tool.__call__", _read_call, "also"),
        Guard(_AGENTS, "MultiStepAgent.__call__", _read_run),
        Patch(_AGENTS, "MultiStepAgent._run_stream", _closing_quietly),
        Guard(_AGENTS, "MultiStepAgent._run_stream", _read_run),
        Guard(_AGENTS, "MultiStepAgent.step", _read_step),
        Discovery(_AGENTS, "MultiStepAgent", _find),
    ],
    canary=_canary,
)
