"""These guard functions that return before their work is done."""

import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import wraps
from typing import Any
from weakref import finalize

from xybern.adapters._core.contract import Function
from xybern.exceptions import PolicyBlocked
from xybern.gate import active
from xybern.gate.context import raise_if_ended
from xybern.gate.gate import InterceptionPoint
from xybern.gate.instrument.wrappers import guarded
from xybern.util.steps import adrive

# Given the guarded items of a stream and the stream itself, makes one of the framework's own kind.
Restream = Callable[[AsyncIterator[Any], Any], Any]


def guarded_context(function: Function, point: InterceptionPoint) -> Function:
    """This is for a run that is an async context manager. The whole block is inside the run."""

    @wraps(function)
    @asynccontextmanager
    async def guard(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        permit = await adrive(active.gate().admit(point, args, kwargs))
        try:
            with permit:
                async with function(*args, **kwargs) as entered:
                    yield entered
        except BaseException as error:
            permit.raised(error)
            raise
        permit.returned(None)

    return guard


def guarded_lazily(
    function: Function, point: InterceptionPoint, restream: Restream = lambda items, original: items
) -> Function:
    """This is for a plain function that returns a coroutine or an async stream, and does nothing until that is used."""
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        return guarded(function, point)

    @wraps(function)
    def guard(*args: Any, **kwargs: Any) -> Any:
        pending = function(*args, **kwargs)

        async def awaited(*_: Any, **__: Any) -> Any:
            return await pending

        async def streamed(*_: Any, **__: Any) -> AsyncIterator[Any]:
            try:
                async for item in pending:
                    yield item
            finally:
                if close := getattr(pending, "aclose", None) or getattr(pending, "close", None):
                    await close()

        if inspect.iscoroutine(pending):
            coroutine = guarded(awaited, point)(*args, **kwargs)
            finalize(coroutine, pending.close)  # if it is refused, Python would warn that nobody awaited it
            return coroutine
        if hasattr(pending, "__aiter__"):
            return restream(guarded(streamed, point)(*args, **kwargs), pending)
        return pending

    return guard


def guarded_like(function_of: Callable[[Any], Any]) -> Callable[[Function, InterceptionPoint], Function]:
    """This is for a tool's `__call__`, which has to be awaited if the tool's function does."""

    def wrap(method: Function, point: InterceptionPoint) -> Function:
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await method(*args, **kwargs)

        now, later = guarded(method, point), guarded(awaited, point)

        @wraps(method)
        def guard(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
            return (later if inspect.iscoroutinefunction(function_of(tool)) else now)(tool, *args, **kwargs)

        return guard

    return wrap


def then_raise_if_ended(function: Function) -> Function:
    """This is for a coroutine function that has swallowed a tool's errors, in a loop that would otherwise go on."""

    @wraps(function)
    async def checked(*args: Any, **kwargs: Any) -> Any:
        result = await function(*args, **kwargs)
        raise_if_ended()
        return result

    return checked


def unless_ended(function: Function) -> Function:
    """This is for a plain function that begins the model's next turn, in a loop that has swallowed a tool's errors."""

    @wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        raise_if_ended()
        return function(*args, **kwargs)

    return checked


def unwrapping(function: Function) -> Function:
    """This frees a refusal from the error that a framework's coroutine has wrapped it in."""

    @wraps(function)
    async def unwrapped(*args: Any, **kwargs: Any) -> Any:
        try:
            return await function(*args, **kwargs)
        except Exception as error:
            if (refusal := PolicyBlocked.behind(error)) is None:
                raise
        raise refusal

    return unwrapped
