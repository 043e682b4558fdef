"""These read tools that are made of a plain function. Reading a signature is slow, so each is read once."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NoReturn, TypeVar
from weakref import finalize

from xybern.adapters._core.contexts import Resource
from xybern.gate.calls import ToolCall
from xybern.gate.instrument.signatures import FunctionSignature

T = TypeVar("T")


def once_for_each(work_out: Callable[..., T]) -> Callable[..., T]:
    """This remembers the answer for as long as the first argument lives, which need not be hashable."""
    known: dict[int, T] = {}

    def look_up(subject: object, *more: Any) -> T:
        try:
            return known[id(subject)]
        except KeyError:
            answer = work_out(subject, *more)
        with suppress(TypeError):  # it takes no weak reference
            finalize(subject, known.pop, id(subject), None).atexit = False
            known[id(subject)] = answer
        return answer

    return look_up


_signature = once_for_each(lambda _, function: FunctionSignature(function))


def called_directly(
    name: str, tool: object, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> ToolCall:
    """The program calls `tool` as if it were the function that it was made of."""
    signature = _signature(tool, function)

    def rebuild(judged: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        positional, named = signature.rebuild(args, kwargs, judged)
        return (tool, *positional), named

    return ToolCall(name, signature.arguments(args, kwargs), rebuild=rebuild, context=Resource(function))


def lacking(name: str, required: Iterable[str], given: Any) -> str | None:
    """This is for `ToolCall.validate`, where the framework's own check cannot be run apart from the tool."""
    missing = [parameter for parameter in required if not isinstance(given, Mapping) or parameter not in given]
    return f"These parameters of {name} are mandatory: {', '.join(missing)}" if missing else None


def rejection(check: Callable[[Any], object], given: Any, heading: str = "") -> str | None:
    """This is for `ToolCall.validate`, where the framework's check raises a ValueError, as pydantic's does."""
    try:
        check(given)
    except ValueError as error:
        return f"{heading}{error}"
    return None


def tell_by_raising(text: str) -> NoReturn:
    """This is for `ToolCall.tell`, where the framework shows the model whatever a tool raises."""
    raise PermissionError(text)
