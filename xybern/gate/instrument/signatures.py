"""This module names the arguments of a call to a plain Python function."""

import inspect
from collections.abc import Callable, Collection
from inspect import Parameter
from typing import Any

from xybern.gate.calls import Parameters


class FunctionSignature:
    def __init__(self, function: Callable[..., Any], injected: Collection[str] = ()) -> None:
        """A framework passes the `injected` parameters itself, so they take no caller's argument."""
        try:
            whole = inspect.signature(function)
        except (TypeError, ValueError):  # Some built-in functions have none.
            whole = inspect.signature(lambda *args, **kwargs: None)
        parameters = self.parameters = [p for p in whole.parameters.values() if p.name not in injected]
        self._signature = whole.replace(parameters=parameters)
        first = next(iter(parameters), None)
        self._receiver = first.name if first and first.name in ("self", "cls") else None
        self._more = next((p.name for p in parameters if p.kind is Parameter.VAR_KEYWORD), None)

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Name the arguments, with defaults filled in, `**kwargs` spread out, and no `self`."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError:  # The function will say so itself, unless a decorator lets it take more.
            return ({"args": args} if args else {}) | kwargs
        bound.apply_defaults()
        named = bound.arguments
        named.pop(self._receiver or "", None)
        more = named.pop(self._more or "", {})
        return named | {f"**{name}" if name in named else name: value for name, value in more.items()}

    def receiver(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        """Give the `self` that `arguments` leaves out, if there is one."""
        return self._receiver and (args[0] if args else kwargs.get(self._receiver))

    def rebuild(self, args: tuple[Any, ...], kwargs: dict[str, Any], arguments: dict[str, Any]) -> Parameters:
        """Give the same call with other values for its arguments."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        more = bound.arguments.get(self._more or "", {})
        for name, value in arguments.items():
            (bound.arguments if name in bound.arguments and name != self._more else more)[name.lstrip("*")] = value
        return bound.args, bound.kwargs

    def schema(self) -> dict[str, Any]:
        named = [p for p in self.parameters if p.name not in (self._receiver, self._more)]
        return {
            "type": "object",
            "properties": {p.name: {} for p in named},
            "required": [p.name for p in named if p.default is p.empty and p.kind is not Parameter.VAR_POSITIONAL],
            "additionalProperties": self._more is not None,
        }
