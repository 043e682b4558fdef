"""One model validates both what a tool is sent and what is injected into it. Only the first is known in advance."""

from contextlib import suppress
from copy import copy
from functools import partial, wraps
from typing import Any

from xybern.adapters import Function
from xybern.adapters.toolkit.calls import Validation, once_for_each, parameters, validators


class _Halves:
    def __init__(self, serializer: Any, injected: set[str]) -> None:
        self.sent = _for_fields(serializer, serializer.model.model_fields.keys() - injected)
        self.injected = _for_fields(serializer, injected)
        self.declared = parameters.of_model(self.sent.model)


_halves = once_for_each(_Halves)


def _for_fields(serializer: Any, names: set[str]) -> Any:
    from pydantic import create_model

    whole, half = serializer.model, copy(serializer)
    fields: Any = {name: (field.annotation, field) for name, field in whole.model_fields.items() if name in names}
    half.model = create_model(whole.__name__, __config__=whole.model_config, **fields)
    return half


def _validation(tool: Any, /, event: Any = None, *_: Any, **__: Any) -> Validation | None:
    model, given = tool.model, None
    with suppress(ValueError):  # the tool will say that it is not JSON
        given = event.serialized_arguments
    if not hasattr(model.serializer, "model") or model.args_name or model.kwargs_name:
        return None
    halves = _halves(model.serializer, {*model.dependencies, *model.custom_fields})
    if given is None or not halves.declared.converts(given):
        return None

    def check() -> tuple[dict[str, Any], Any]:
        return halves.sent(dict(given)), halves.injected

    read = partial(halves.declared.validated, given=given)
    return Validation(model.serializer, given, check, lambda made: read(made[0]))


def once(validate: Function) -> Function:
    @wraps(validate)
    def take_or_validate(serializer: Any, /, call_kwargs: dict[str, Any]) -> Any:
        validation = validators.waiting()
        if validation is None or validation.validator is not serializer:
            return validate(serializer, call_kwargs)
        sent, validate_injected = validation.take()
        return sent | validate_injected(call_kwargs)

    return take_or_validate


guard_tool = validators.guard_validating("ag2.tools.final.function_tool", _validation)
