"""One background connection brings a process the mode, the Charter, stops, and answers to held calls."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from xybern.client.cache import StateCache
from xybern.client.http.exchange import Interrupted
from xybern.client.http.transport import RETRIES, Outage, Transport
from xybern.exceptions import ConfigError
from xybern.model.access import Forbidden, Unauthenticated
from xybern.model.decision_point import EscalationStatus
from xybern.model.record import to_json
from xybern.protocol.wire import MAX_WAIT, Identity, Watch, WatchResponse
from xybern.util import background, forks
from xybern.util.background import start_unseen

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

_SLACK = 10.0  # The server may take this many seconds beyond a watch's own wait.
_PROBE = 0.25  # A caller gives this long to a server that is known to be down.
_QUIET = 2.0  # Callers then leave it alone for this long, if it kept them waiting.
_GATHERING = 0.01  # This lets a burst of new holds share one request.
_LONGEST_PAUSE = 1.0


class StateWatch:
    """It also knows whether the server is down, so that callers need not each find out."""

    def __init__(self, transport: Transport, state_cache: StateCache) -> None:
        self._transport = transport
        self._state_cache = state_cache
        self._closed = False
        self._start_afresh()
        forks.in_child(self._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = background.RLock()
        self._held: dict[Future[EscalationStatus], str] = {}
        self._running = False
        self.has_tried = False  # The background connection has had its first answer or failure.
        self._waker: socket.socket | None = None  # This interrupts the watch.
        self._outage: str | None = None
        self._quiet_until = 0.0

    def start(self) -> None:
        with self._lock:
            if not self._running and (self._held or not self._closed):
                with suppress(RuntimeError):  # The interpreter is shutting down.
                    start_unseen(self._run)
                    self._running = True

    def close(self) -> None:
        """It goes on for as long as actions are held."""
        self._closed = True
        self._wake()

    def watch(self, escalation_id: str) -> Future[EscalationStatus]:
        from concurrent.futures import Future

        future: Future[EscalationStatus] = Future()
        with self._lock:
            self._held[future] = escalation_id
        self.start()
        self._wake()
        return future

    def sync(self, deadline: float, retries: tuple[float, ...] = RETRIES) -> None:
        """Bring the knowledge up to date, on the caller's thread."""
        self.unless_down(lambda: self._ask(self._state_cache.watch_request(), deadline, retries))

    def unless_down(self, request: Callable[[], T]) -> T:
        self.require_up()
        try:
            return request()
        except Outage as outage:
            self._went_down(outage)
            self._wake()  # The background connection is the first to know when it is back.
            raise

    def require_up(self) -> None:
        outage = self._outage
        if outage is None:
            return
        if time.monotonic() < self._quiet_until:
            raise Outage(outage)
        try:
            self._transport.request("GET", "/me", b"", Identity, time.monotonic() + _PROBE, retries=(0.0,))
        except Outage as still:
            self._went_down(still)
            raise
        self._outage = None

    def _went_down(self, outage: Outage) -> None:
        self._outage = str(outage)
        if isinstance(outage.__cause__, TimeoutError):
            self._quiet_until = time.monotonic() + _QUIET

    def _ask(
        self, request: Watch, deadline: float, retries: tuple[float, ...], wakeup: socket.socket | None = None
    ) -> WatchResponse:
        try:
            response = self._transport.request(
                "POST", "/watch", to_json(request), WatchResponse, deadline, retries=retries, wakeup=wakeup
            )
            self._state_cache.learn(request, response)
        except (Outage, Interrupted):
            raise
        except Exception as error:
            self._state_cache.invalidate()  # A key that has been revoked must not go on deciding at the edge.
            if isinstance(error, Unauthenticated | Forbidden | ConfigError):
                self._state_cache.shut_out.set()
            raise
        self._outage = None
        return response

    def _run(self) -> None:
        wakeup, self._waker = socket.socketpair()
        wakeup.setblocking(False)
        self._waker.setblocking(False)
        pause = 0.0
        with wakeup, self._waker:
            while True:
                with suppress(BlockingIOError):
                    wakeup.recv(1 << 20)
                if (held := self._still_held()) is None:
                    return
                try:
                    self._listen(held, wakeup, is_recovering=pause > 0)
                    pause = 0.0
                except Interrupted:
                    pass
                except Exception:  # Whatever is held stays held, and callers report the failures that they meet.
                    pause = min(pause * 2 or 0.05, _LONGEST_PAUSE)
                self.has_tried = True
                time.sleep(pause or _GATHERING)

    def _listen(self, held: list[str], wakeup: socket.socket, is_recovering: bool) -> None:
        request = self._state_cache.watch_request()
        request.escalations = held
        request.only_changes &= not is_recovering  # The server may be back with another database.
        if self._state_cache.state().confirmed and self._outage is None and not is_recovering:
            request.wait = MAX_WAIT
        deadline = time.monotonic() + request.wait + _SLACK
        response = self._ask(request, deadline, (0.0,), wakeup if request.wait else None)
        with self._lock:
            woken = [future for future, id in self._held.items() if id in response.resolved]
            for future in woken:
                status = response.resolved[self._held.pop(future)]
                if future.set_running_or_notify_cancel():
                    future.set_result(status)

    def _still_held(self) -> list[str] | None:
        """Give None if the thread is to end."""
        with self._lock:
            self._held = {future: id for future, id in self._held.items() if not future.done()}
            self._running = bool(self._held) or not self._closed
            return list(set(self._held.values())) if self._running else None

    def _wake(self) -> None:
        if self._waker is not None:
            with suppress(OSError):  # A wakeup is already pending, or its thread has ended.
                self._waker.send(b"!")
