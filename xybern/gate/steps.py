"""Waiting is written once, as generators that yield whatever would block. Two drivers run them: sync and async."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Generator
from typing import TYPE_CHECKING, Any, TypeVar

from xybern.gate.permit import Permit

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


class Blocking:
    """Call a function that may wait for a lock, a disk or the network."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments

    def run(self) -> Any:
        return self._function(*self._arguments)

    async def arun(self) -> Any:
        if not in_asyncio():
            return self.run()
        from xybern.gate.threads import off_the_loop

        return await off_the_loop(self.run)


class Waiting:
    """Wait for a future. Gives None when the time is up, and cancels the future unless it has resolved."""

    def __init__(self, future: Future[Any], seconds: float) -> None:
        self._future, self._seconds = future, seconds

    def run(self) -> Any:
        try:
            return self._future.result(self._seconds)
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
    """Await what an application's callback returned."""

    def __init__(self, awaitable: Awaitable[Any]) -> None:
        self._awaitable = awaitable

    def run(self) -> Any:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:  # this thread may be inside a loop of its own
            return pool.submit(asyncio.run, self.arun()).result()

    async def arun(self) -> Any:
        return await self._awaitable


Steps = Generator[Blocking | Waiting | Awaiting, Any, T]
Rest = Steps[None] | tuple[()]  # what a plain function leaves to be waited for, which is usually nothing


def drive(steps: Permit | Steps[Permit]) -> Permit:
    if isinstance(steps, Permit):
        return steps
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


async def adrive(steps: Permit | Steps[Permit]) -> Permit:
    if isinstance(steps, Permit):
        return steps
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


def in_asyncio() -> bool:
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and asyncio._get_running_loop() is not None
