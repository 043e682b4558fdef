"""One thread waits for all of a process's held actions."""

import threading
import time
from collections import defaultdict
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from xybern.model.decision_point import EscalationStatus
from xybern.util import forks
from xybern.workspace.state import escalations
from xybern.workspace.storage.store import StoreError
from xybern.workspace.workspace import Workspace

_PERIOD = 0.025


class Watcher:
    _running: bool

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._start_afresh()
        forks.in_child(self._start_afresh)

    def watch(self, escalation_id: str) -> Future[EscalationStatus]:
        future: Future[EscalationStatus] = Future()
        with self._lock:
            self._waiting[escalation_id].append(future)
            if not self._running:
                threading.Thread(target=self._run, name="xybern-watcher", daemon=True).start()
                self._running = True
        return future

    def _run(self) -> None:
        while ids := self._still_wanted():
            with suppress(StoreError), self._workspace.reading() as tx:  # A failed read leaves the action held.
                answered = escalations.resolved(tx, ids)
                with self._lock:
                    woken = [(future, answered[id]) for id in answered for future in self._waiting.pop(id, [])]
                for future, status in woken:
                    with suppress(InvalidStateError):  # Its waiter has just given up.
                        future.set_result(status)
            time.sleep(_PERIOD)

    def _still_wanted(self) -> list[str]:
        with self._lock:
            for id, futures in list(self._waiting.items()):
                futures[:] = [future for future in futures if not future.done()]
                if not futures:
                    del self._waiting[id]
            self._running = bool(self._waiting)
            return list(self._waiting)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._waiting: defaultdict[str, list[Future[EscalationStatus]]] = defaultdict(list)
        self._running = False
