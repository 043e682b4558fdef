"""Jobs that arrive while one transaction is being written are committed together in the next."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

from xybern.protocol.wire import Busy
from xybern.workspace.storage.store import StoreError

Job = TypeVar("Job")
Result = TypeVar("Result")

MAX_WAITING = 4096
_MAX_AT_ONCE = 256


class Committer(Generic[Job, Result]):
    """`commit` runs on a thread. It gives each job's result, or the error of one that it refused and left no trace of.

    If it raises, it must have changed nothing.
    """

    def __init__(self, commit: Callable[[Sequence[Job]], Sequence[Result | Exception]]) -> None:
        self._commit = commit
        self._waiting: list[tuple[Job, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "xybern-committer")  # With its own thread, slow pages hold up no decision.

    async def submit(self, job: Job) -> Result:
        if len(self._waiting) >= MAX_WAITING:
            raise Busy("Too many decisions are waiting to be committed")
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((job, future))
        self._task = self._task or loop.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        try:
            while self._waiting:
                group, self._waiting = self._waiting[:_MAX_AT_ONCE], self._waiting[_MAX_AT_ONCE:]
                jobs = [job for job, _ in group]
                results = await asyncio.get_running_loop().run_in_executor(self._thread, self._commit_or_split, jobs)
                for (_, future), result in zip(group, results, strict=True):
                    if future.cancelled():
                        continue
                    if isinstance(result, Exception):
                        future.set_exception(result)
                    else:
                        future.set_result(result)
        finally:
            self._task = None

    def _commit_or_split(self, jobs: Sequence[Job]) -> Sequence[Result | Exception]:
        """One job that fails half-way must not fail its neighbours."""
        try:
            return self._commit(jobs)
        except Exception as error:
            if len(jobs) == 1 or isinstance(error, StoreError):
                return [error] * len(jobs)
        middle = len(jobs) // 2
        return [*self._commit_or_split(jobs[:middle]), *self._commit_or_split(jobs[middle:])]
