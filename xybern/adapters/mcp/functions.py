"""FastMCP has pydantic validate a tool's arguments and call its function in one step, which is taken apart here."""

import inspect
import sys
from functools import wraps
from typing import Any

from xybern.adapters import Function
from xybern.adapters.toolkit.calls import Validation, kinds_of, once_for_each, parameters, validators


def validation(tool: Any, /, arguments: Any, *_: Any, **__: Any) -> Validation | None:
    """This is for `FunctionTool.run`."""
    base = next((kind for kind in type(tool).__mro__ if kind.__module__.startswith("fastmcp.")), object)
    if "FunctionTool" not in kinds_of(tool):  # a transformed tool has a function too, which is called as it is
        return None
    checker, in_thread = _checker(tool)
    found: Validation | None = checker.validation(tool, arguments)
    if found is not None:
        is_strict = getattr(sys.modules[base.__module__], "_strict_input_validation", bool)
        found.in_thread, found.certain = in_thread and checker.rewritten, not is_strict()
    return found


def validation_before_run(tool: Any, arguments: Any) -> Validation | None:
    """A call may yet be turned away, or be queued as a task."""
    found = validation(tool, arguments) if type(tool).run.__module__.startswith("fastmcp.") else None
    if found is not None:
        may_queue = getattr(getattr(tool, "task_config", None), "mode", "forbidden") != "forbidden"
        found.certain &= not may_queue and not getattr(tool, "auth", None) and getattr(tool, "enabled", True)
    return found


@once_for_each
def _checker(tool: Any) -> tuple[validators.Arguments, bool]:
    from fastmcp.server import dependencies
    from fastmcp.utilities.types import get_cached_typeadapter

    function = getattr(dependencies, "without_injected_parameters", lambda whole: whole)(tool.fn)
    shown = tool.parameters.get("properties", {})
    hidden = [each for each in inspect.signature(function).parameters.values() if each.name not in shown]
    injected = [each.name for each in hidden if "Context" in str(each.annotation)]  # early releases leave it in
    checker = validators.Arguments(
        get_cached_typeadapter(function).core_schema, parameters.of_function(function, injected)
    )
    return checker, getattr(tool, "run_in_thread", False) and not inspect.iscoroutinefunction(function)


class _Validated:
    """This stands in for the function's `TypeAdapter`."""

    def __init__(self, adapter: Any, function: Function, validation: Validation) -> None:
        self._adapter, self._function, self._validation = adapter, function, validation

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)

    def validate_python(self, given: dict[str, Any], strict: bool | None = None) -> Any:
        if strict:
            return self._adapter.validate_python(given, strict=strict)
        args, kwargs = self._validation.take()
        return self._function(
            *args, **{name: given[name] for name in given.keys() - self._validation.given.keys()} | kwargs
        )


def once(adapter_for: Function) -> Function:
    @wraps(adapter_for)
    def validated_or_adapter(function: Any) -> Any:
        validation, adapter = validators.waiting(), adapter_for(function)
        body = getattr(validation and validation.validator, "fn", None)
        if validation is None or body is None or not (function is body or inspect.isroutine(function)):
            return adapter
        return _Validated(adapter, function, validation)

    return validated_or_adapter
