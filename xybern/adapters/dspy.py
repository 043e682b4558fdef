"""DSPy parses tool calls out of a model's text, so they are met at the tool. Its loops swallow a tool's errors."""

import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from xybern.adapters import Adapter, AgentRun, Function, Guard, Patch, Tool, ToolCall
from xybern.adapters.toolkit.calls import Resource, Validation, once_for_each, parameters, tell_by_raising, validators
from xybern.adapters.toolkit.guards import unless_ended
from xybern.adapters.toolkit.runs import SCOPE

_IN_LOOP = object()  # This is the state of a run's scope, in which a model is asking.
_REACT, _TOOL = "dspy.predict.react", "dspy.adapters.types.tool"

_parameters = once_for_each(lambda tool: parameters.of_function(tool.func))


def _read_call(tool: Any, /, **given: Any) -> ToolCall:
    declared, from_model = _parameters(tool), SCOPE.get().state is _IN_LOOP
    return ToolCall(
        tool.name,
        declared.received(given),
        delegates=getattr(tool.func, "__module__", None) == _REACT,  # The loop's own tool only ends it.
        describe=lambda: Tool(tool.name, tool.desc, {"type": "object", "properties": tool.args}),
        context=Resource(tool.func),
        rebuild=lambda judged: ((tool,), {name: judged[name] for name in given}),
        tell=tell_by_raising if from_model else None,
        swallowed=from_model,
    )


def _validation(tool: Any, /, **given: Any) -> Validation | None:
    declared = _parameters(tool)
    if not declared.converts(given):
        return None
    return Validation(tool, given, partial(tool._validate_and_parse_args, **given), declared.received)


def _read_execute(call: Any, /, *_: Any, **__: Any) -> ToolCall:
    return ToolCall(call.name, call.args or {})


def _with_callers_functions(execute: Function) -> Function:
    """Given no functions, `execute` looks among its caller's variables, and its caller is now our guard."""

    @wraps(execute)
    def execute_for_caller(call: Any, /, functions: Any = None) -> Any:
        caller = sys._getframe(1)
        return execute(call, caller.f_globals | dict(caller.f_locals) if functions is None else functions)

    return execute_for_caller


def _read_run(module: Any, /, **inputs: Any) -> AgentRun:
    texts = [text for name, text in inputs.items() if name in module.signature.input_fields and isinstance(text, str)]
    return AgentRun(None, lambda: "\n".join(texts), begin=lambda _: _IN_LOOP)


def _canary(name: str, body: Callable[[], str]) -> object:
    import dspy

    return dspy.Tool(body, name=name)()


_validating = validators.guard_validating("dspy.", _validation)
ADAPTER = Adapter(
    tested="dspy 3.5",
    hooks=[
        Guard(_TOOL, "Tool.__call__", _read_call, "also", wrap=_validating),
        Guard(_TOOL, "Tool.acall", _read_call, "also", wrap=_validating),
        Patch(_TOOL, "Tool._validate_and_parse_args", validators.once),
        Guard(_TOOL, "ToolCalls.ToolCall.execute", _read_execute, optional=True),
        Patch(_TOOL, "ToolCalls.ToolCall.execute", _with_callers_functions, optional=True),
        Guard(_REACT, "ReAct.forward", _read_run),
        Guard(_REACT, "ReAct.aforward", _read_run),
        Patch("dspy.predict.predict", "Predict._forward_preprocess", unless_ended),
    ],
    canary=_canary,
)
