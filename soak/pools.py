"""The threads and processes that all of a worker's users share. Each starts inside the session that first needs it."""

import multiprocessing
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

from soak.sheet import Route

Job = Callable[[], None]

_THREADS = 4
# The queue's thread ends after so many seconds without work, or so many jobs, and then another user starts the next.
_IDLE, _JOBS = 0.05, 4


class Pools:
    def __init__(self, with_processes: bool) -> None:
        self.routes = [route for route in Route if with_processes or route is not Route.process_pool]
        self._threads = ThreadPoolExecutor(_THREADS)
        self._processes = ProcessPoolExecutor(1, multiprocessing.get_context("fork")) if with_processes else None
        self._jobs: queue.Queue[tuple[Job, Future[None]]] = queue.Queue()
        self._lock = threading.Lock()
        self._is_serving = False
        self._starts = 0

    def submit(self, route: Route, job: Job) -> Future[None]:
        if route is Route.thread_pool:
            return self._threads.submit(job)
        if route is Route.process_pool:
            assert self._processes is not None
            return self._processes.submit(job)
        done: Future[None] = Future()
        if route is Route.queue:
            self._enqueue(job, done)
        else:
            done.set_result(job())
        return done

    def _enqueue(self, job: Job, done: Future[None]) -> None:
        with self._lock:
            self._jobs.put((job, done))
            if not self._is_serving:
                self._is_serving, self._starts = True, self._starts + 1
                threading.Thread(target=self._serve, daemon=self._starts % 2 == 0).start()

    def _serve(self) -> None:
        while True:
            with suppress(queue.Empty):
                for _ in range(_JOBS):
                    job, done = self._jobs.get(timeout=_IDLE)
                    done.set_result(job())
            with self._lock:
                if self._jobs.empty():
                    self._is_serving = False
                    return
