"""Waiting is written once, as generators that yield whatever would block. Two drivers run them: sync and async."""

from __future__ import annotations

import sys
import threading
from collections.abc import Awaitable, Callable, Generator
from contextvars import copy_context
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from xybern.util import background, forks

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

T = TypeVar("T")

_OWN_THREADS = 32


class WaitStep(Protocol):
    """A step is one wait, in the two ways that it can be made."""

    def run(self) -> Any: ...

    async def arun(self) -> Any: ...


Steps = Generator[WaitStep, Any, T]


class Blocking:
    """Call a function that may wait for a lock, a disk or the network."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments

    def run(self) -> Any:
        with background.blocking():
            return self._function(*self._arguments)

    async def arun(self) -> Any:
        if not in_asyncio():
            return self.run()
        import asyncio

        try:
            future = _own_pool().submit(self.run)
        except RuntimeError:  # Executors take no more work once the main thread has returned.
            future = _in_own_thread(self.run)
        return await asyncio.wrap_future(future)


class Calling:
    """Call a function that may wait for a person, and so must not hold up a shared thread.

    Gives None when the time is up, and leaves the function running.
    """

    def __init__(self, function: Callable[[], Any], seconds: float | None = None) -> None:
        self._function, self._seconds = function, seconds

    def run(self) -> Any:
        if self._seconds is None:
            return self._function()
        return WaitingOn(_in_own_thread(self._function), self._seconds).run()

    async def arun(self) -> Any:
        if not in_asyncio():
            return self.run()
        return await WaitingOn(_in_own_thread(self._function), self._seconds).arun()


class WaitingOn:
    """Wait for a future. Gives None when the time is up, and cancels the future unless it has resolved."""

    def __init__(self, future: Future[Any], seconds: float | None) -> None:
        self._future, self._seconds = future, seconds

    def run(self) -> Any:
        try:
            return background.result_of(self._future, self._seconds)
        except TimeoutError:
            return None
        finally:
            self._future.cancel()

    async def arun(self) -> Any:
        import asyncio

        try:
            async with asyncio.timeout(self._seconds):
                return await asyncio.wrap_future(self._future)
        except TimeoutError:
            return None
        finally:
            self._future.cancel()


class Awaiting:
    """This awaits what an application's callback returned. When the time is up it cancels that, and gives None."""

    def __init__(self, awaitable: Awaitable[Any], seconds: float | None) -> None:
        self._awaitable, self._seconds = awaitable, seconds

    def run(self) -> Any:
        import asyncio

        future = _in_own_thread(lambda: asyncio.run(self.arun()))  # This thread may be inside a loop of its own.
        return WaitingOn(future, self._seconds).run()

    async def arun(self) -> Any:
        if self._seconds is None or not in_asyncio():
            return await self._awaitable
        import asyncio

        try:
            return await asyncio.wait_for(self._awaitable, self._seconds)
        except TimeoutError:
            return None


def drive(steps: Steps[T]) -> T:
    try:
        step = next(steps)
        while True:
            try:
                result = step.run()
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(result)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]


async def adrive(steps: Steps[T]) -> T:
    try:
        step = next(steps)
        while True:
            try:
                result = await step.arun()
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(result)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]


def at_once(value: T) -> Steps[T]:
    """These are the steps of something that waits for nothing."""
    return value
    yield


def in_asyncio() -> bool:
    running_loop = getattr(sys.modules.get("asyncio"), "get_running_loop", None)  # It may be half imported.
    try:
        return running_loop is not None and running_loop() is not None
    except RuntimeError:
        return False


@cache
def _own_pool() -> ThreadPoolExecutor:
    """Give a pool of our own, since tools that fill the loop's pool would starve the decisions they wait on."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_OWN_THREADS, "xybern")


def _in_own_thread(function: Callable[[], T]) -> Future[T]:
    from concurrent.futures import Future

    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], name="xybern-call", daemon=True).start()
    return future


forks.in_child(_own_pool.cache_clear)
