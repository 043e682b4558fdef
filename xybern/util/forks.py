"""After a fork, threads vanish, locks may stay held, and SQLite connections must not be used."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MethodType
from weakref import WeakMethod

from xybern.util import background

_LONGEST_WAIT = 15.0

_before: list[Callable[[], None]] = []
_in_child: list[Callable[[], Callable[[], None] | None]] = []
_pid = os.getpid()
_entrance = background.RLock()  # It is held for the length of a fork.
_delaying: set[int] = set()


def before(callback: Callable[[], None]) -> None:
    """Call this ahead of each fork, while no thread is inside `delayed()`."""
    _before.append(callback)


def in_child(callback: Callable[[], None]) -> None:
    """Call this in each new child. A method does not keep its object alive."""
    if isinstance(callback, MethodType):
        _in_child.append(WeakMethod(callback, _in_child.remove))
    else:
        _in_child.append(lambda: callback)


@contextmanager
def delayed() -> Iterator[None]:
    """A fork by another thread waits until this block ends, so it must not wait for another process."""
    thread = background.thread_id()
    if thread in _delaying:
        yield
        return
    try:
        with _entrance:
            _delaying.add(thread)
        yield
    finally:
        _delaying.discard(thread)


def notice() -> None:
    """Run the child's callbacks if this process is new. Servers that fork from C skip Python's own hooks."""
    global _pid, _entrance
    if _pid != os.getpid():
        _pid, _entrance = os.getpid(), background.RLock()
        _delaying.clear()
        for callback in filter(None, [reference() for reference in list(_in_child)]):
            callback()


def register_hooks() -> None:
    """The latest hooks run first. Call this again after importing a library whose own hook takes a lock that our
    threads need, or a fork would hold that lock while it waits for them."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_prepare, after_in_parent=_resume, after_in_child=notice)


def _prepare() -> None:
    _entrance.acquire()
    deadline = time.monotonic() + _LONGEST_WAIT
    while _delaying - {background.thread_id()} and time.monotonic() < deadline:
        background.sleep(0.0005)
    for callback in _before:
        callback()


def _resume() -> None:
    _entrance.release()


in_child(background.forget_threads)
register_hooks()
