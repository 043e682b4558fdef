"""This has a framework take what a tool's validators made before the decision, instead of running them again."""

from collections.abc import Callable, Collection, Mapping
from functools import partial, wraps
from typing import Any

from xybern.adapters._core import patching
from xybern.adapters._core.contract import Function
from xybern.adapters._core.functions import once_for_each
from xybern.adapters._core.parameters import ToolParameters, has_validators
from xybern.gate.calls import ToolCall
from xybern.gate.context import SCOPE
from xybern.gate.gate import InterceptionPoint
from xybern.gate.instrument.wrappers import guarded
from xybern.gate.validation import Validation, fields_of


def waiting() -> Validation | None:
    """This gives the validation of the call in progress, until the framework has taken it."""
    active_call = SCOPE.get().active_call
    validation = active_call.call.validation if active_call is not None else None
    return validation if validation is not None and validation.done and not validation.taken else None


def once(step: Function) -> Function:
    """This is for the framework's own step, whose first parameter is the `Validation.validator`."""

    @wraps(step)
    def take_or_validate(validator: object, /, *args: Any, **kwargs: Any) -> Any:
        validation = waiting()
        if validation is not None and validation.validator is validator:
            return validation.take()
        return step(validator, *args, **kwargs)

    return take_or_validate


def guard_validating(
    package: str, validation: Callable[..., Validation | None]
) -> Callable[[Function, InterceptionPoint], Function]:
    """Only the framework's own method is known to reach the validators. An override is judged on what it is given."""

    def wrap(method: Function, point: InterceptionPoint) -> Function:
        def read(*args: Any, **kwargs: Any) -> Any:
            call = point.read(*args, **kwargs)
            if type(call) is ToolCall and not call.delegates:
                call.validation = validation(*args, **kwargs)
            return call

        is_own = (method.__module__ or "").startswith(package)
        return guarded(method, InterceptionPoint(read, point.framework) if is_own else point)

    return wrap


def by_model(model: Any, given: Mapping[str, Any], read: Callable[[Any], Any] = fields_of) -> Validation:
    """This is for a framework that calls `model.model_validate` in the middle of its own method."""
    _validate_once(model)
    return Validation(model, given, lambda: model.model_validate(dict(given)), read)


@once_for_each
def _validate_once(model: Any) -> None:
    patching.replace(model, "model_validate", once, once)


class Arguments:
    """The first half of what pydantic does to call a function: it validates the arguments, and calls nothing."""

    def __init__(self, schema: Any, declared: ToolParameters, config: Any = None) -> None:
        from pydantic_core import SchemaValidator

        self.declared = declared
        self.rewritten = has_validators(schema)
        self._validator = SchemaValidator(_without_the_call(schema, declared.injected), config)

    def validation(self, validator: object, given: Any) -> Validation | None:
        """Its result is the positional and the named arguments."""
        if not isinstance(given, Mapping) or not (self.rewritten or self.declared.converts(given)):
            return None
        own = {name: value for name, value in given.items() if name not in self.declared.injected}
        check = partial(self._validator.validate_python, own)
        return Validation(validator, own, check, lambda made: self.declared.validated(made[1], own))


def _without_the_call(schema: Any, injected: Collection[str]) -> Any:
    if schema["type"] == "definitions":
        return {**schema, "schema": _without_the_call(schema["schema"], injected)}
    arguments = schema["arguments_schema"]
    own = [parameter for parameter in arguments["arguments_schema"] if parameter["name"] not in injected]
    return {
        "type": "call",
        "arguments_schema": {**arguments, "arguments_schema": own},
        "function": lambda *args, **kwargs: (args, kwargs),
        "function_name": schema.get("function_name") or schema["function"].__name__,
    }
