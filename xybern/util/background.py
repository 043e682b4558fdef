"""Our background threads last as long as the program, which must not notice them.

They are real threads even under gevent and eventlet, which may replace `_thread`'s contents at any time. So whatever
they share with the program's threads takes one of the locks here, and no green thread may sleep while it holds one.
"""

import _thread
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import BuiltinImporter
from importlib.util import module_from_spec
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")

_GREEN_PERIOD = 0.02


def _unpatched(name: str) -> Any:
    """Load a second instance of a built-in module, which no monkey patch has reached or will find."""
    spec = BuiltinImporter.find_spec(name)
    assert spec is not None
    module = module_from_spec(spec)
    BuiltinImporter.exec_module(module)
    return module


_native = _unpatched("_thread")
_ours: set[int] = set()

Lock: Callable[[], _thread.LockType] = _native.allocate_lock
RLock: Callable[[], _thread.RLock] = _native.RLock
thread_id: Callable[[], int] = _native.get_ident
sleep: Callable[[float], None] = _unpatched("time").sleep


def start_unseen(work: Callable[[], None]) -> None:
    """Start a hidden thread, or raise RuntimeError if the interpreter is shutting down.

    `threading` does not list it, because programs wait for all the threads in that list to end. It inherits a mask of
    all signals, because one that the program blocks and waits for would otherwise arrive here and kill it.
    """
    if not hasattr(signal, "pthread_sigmask"):
        _native.start_new_thread(_run, (work,))
        return
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        _native.start_new_thread(_run, (work,))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def current() -> int | None:
    """Name this thread if it is one of ours. A green socket works only on the thread that made it."""
    return thread_id() if thread_id() in _ours else None


@contextmanager
def blocking() -> Iterator[None]:
    """Mark our own reads and writes that must happen on the caller's thread, even inside an event loop.

    A detector of blocking calls, as under `langgraph dev`, would make them raise, so it is shown no loop. None of the
    program's asynchronous code may run inside.
    """
    events = sys.modules.get("_asyncio")
    if events is None or (loop := events._get_running_loop()) is None:
        yield
        return
    try:
        events._set_running_loop(None)
        yield
    finally:
        events._set_running_loop(loop)


def result_of(future: "Future[T]", seconds: float | None) -> T:
    """Wait for what one of our threads resolves. It cannot wake a green thread, so that looks now and then."""
    if isinstance(time.sleep, BuiltinFunctionType):
        with blocking():
            return future.result(seconds)
    deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
    while not future.done() and time.monotonic() < deadline:
        time.sleep(_GREEN_PERIOD)
    return future.result(0)


def forget_threads() -> None:
    """Forget our threads in a forked child, where new threads may reuse their ids."""
    _ours.clear()


def _run(work: Callable[[], None]) -> None:
    _ours.add(thread_id())
    try:
        work()
    finally:
        _ours.discard(thread_id())
