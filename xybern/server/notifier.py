"""One task polls the database for all who wait for a workspace to change, so replicas need no bus."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from xybern.workspace.state import controls, escalations
from xybern.workspace.workspace import Workspace

_WHILE_HELD = 0.025  # It polls this often, in seconds.
_OTHERWISE = 0.1


class _Waiter(NamedTuple):
    revision: int
    escalations: Sequence[str]


class ChangeNotifier:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._waiters: dict[asyncio.Future[None], _Waiter] = {}
        self._nudged = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def watch(self, revision: int, escalation_ids: Sequence[str]) -> asyncio.Future[None]:
        """Give a future for the next revision, or the end of one of these escalations. Cancel it to give up."""
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters[future] = _Waiter(revision, escalation_ids)
        future.add_done_callback(self._waiters.pop)
        self._task = self._task or asyncio.create_task(self._run())
        if escalation_ids:
            self.nudge()
        return future

    def nudge(self) -> None:
        """Look now: this server has just changed something."""
        self._nudged.set()

    async def _run(self) -> None:
        while waiters := dict(self._waiters):
            self._nudged.clear()
            ids = list({id for waiter in waiters.values() for id in waiter.escalations})
            try:
                revision, resolved = await asyncio.to_thread(self._poll, ids)
            except Exception:  # Everyone is woken, and meets the fault for themselves.
                revision, resolved = -1, set()
            for future, waiter in waiters.items():
                if not future.done() and (revision != waiter.revision or not resolved.isdisjoint(waiter.escalations)):
                    future.set_result(None)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._nudged.wait(), _WHILE_HELD if ids else _OTHERWISE)
        self._task = None

    def _poll(self, ids: Sequence[str]) -> tuple[int, set[str]]:
        with self._workspace.reading() as tx:
            return controls.revision(tx), set(escalations.resolved(tx, ids))
