"""A guard puts the gate in front of a function, and is of the same kind: plain, async or a generator."""

import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from functools import wraps
from typing import Any

from xybern.gate import active
from xybern.gate.context import SCOPE
from xybern.gate.gate import InterceptionPoint
from xybern.gate.permit import Permit
from xybern.util.steps import adrive, drive

Function = Callable[..., Any]


def guarded(function: Function, point: InterceptionPoint) -> Function:
    if inspect.isasyncgenfunction(function):
        guard = _guard_async_generator(function, point)
    elif inspect.isgeneratorfunction(function):
        guard = _guard_generator(function, point)
    elif inspect.iscoroutinefunction(function):
        guard = _guard_coroutine(function, point)
    else:
        guard = _guard_plain(function, point)
    return wraps(function)(guard)


def _guard_plain(function: Function, point: InterceptionPoint) -> Function:
    """A call with one step sets its scope directly, which costs far less than `with permit`."""

    def guard(*args: Any, **kwargs: Any) -> Any:
        permit = drive(active.gate().admit(point, args, kwargs))
        if permit.refused:
            return permit.reply
        if permit.parameters is not None:
            args, kwargs = permit.parameters
        outside = SCOPE.get()
        try:
            try:
                SCOPE.set(permit.scope)
                result = function(*args, **kwargs)
            finally:
                SCOPE.set(outside)
        except BaseException as error:
            if permit.raised(error):
                return permit.reply
            raise
        return permit.returned(result)

    return guard


def _guard_coroutine(function: Function, point: InterceptionPoint) -> Function:
    async def guard(*args: Any, **kwargs: Any) -> Any:
        permit = await adrive(active.gate().admit(point, args, kwargs))
        if permit.refused:
            return permit.reply
        if permit.call is None:
            return await function(*args, **kwargs)
        if permit.parameters is not None:
            args, kwargs = permit.parameters
        outside = SCOPE.get()
        try:
            try:
                SCOPE.set(permit.scope)
                result = await function(*args, **kwargs)
            finally:
                SCOPE.set(outside)
        except BaseException as error:
            if permit.raised(error):
                return permit.reply
            raise
        return permit.returned(result)

    return guard


def _guard_generator(function: Function, point: InterceptionPoint) -> Function:
    def guard(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        permit = drive(active.gate().admit(point, args, kwargs))
        if not permit.refused:
            args, kwargs = permit.parameters or (args, kwargs)
            try:
                result = yield from stream(permit, function(*args, **kwargs))
            except BaseException as error:
                if not permit.raised(error):
                    raise
            else:
                return permit.returned(result)
        yield permit.reply
        return None

    return guard


def stream(permit: Permit, inner: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """A generator runs in its consumer's context, so the scope is entered for each step, never across a yield."""
    step: Function = inner.send
    given: Any = None
    try:
        while True:
            try:
                with permit:
                    item = step(given)
            except StopIteration as finished:
                return finished.value
            item = permit.yielded(item)
            try:
                step, given = inner.send, (yield item)
            except GeneratorExit:
                raise
            except BaseException as error:
                step, given = inner.throw, error
    finally:
        with permit:
            inner.close()


def _guard_async_generator(function: Function, point: InterceptionPoint) -> Function:
    async def guard(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        permit = await adrive(active.gate().admit(point, args, kwargs))
        if permit.refused:
            yield permit.reply
            return
        args, kwargs = permit.parameters or (args, kwargs)
        inner = function(*args, **kwargs)
        step = _first_step(inner)
        try:
            try:
                while True:
                    try:
                        with permit:
                            item = await step
                    except StopAsyncIteration:
                        break
                    item = permit.yielded(item)
                    try:
                        step = inner.asend((yield item))
                    except GeneratorExit:
                        raise
                    except BaseException as error:
                        step = inner.athrow(error)
            finally:
                with permit:
                    await inner.aclose()
        except BaseException as error:
            if not permit.raised(error):
                raise
            yield permit.reply
        else:
            permit.returned(None)

    return guard


def _first_step(inner: AsyncGenerator[Any, Any]) -> Any:
    """Hide `inner` from the event loop. The guard closes it, and the loop closing it too would be an error."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
