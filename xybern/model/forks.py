"""Surviving a fork: threads vanish, locks may stay held, and SQLite connections must not cross."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MethodType
from weakref import WeakMethod

_LONGEST_WAIT = 15.0

_before: list[Callable[[], None]] = []
_in_child: list[Callable[[], Callable[[], None] | None]] = []
_pid = os.getpid()
_turn = threading.Condition()
_delaying: set[int] = set()
_forking = 0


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
    """A fork by another thread waits until this block ends."""
    thread = threading.get_ident()
    if thread in _delaying:
        yield
        return
    with _turn:
        while _forking:
            _turn.wait()
        _delaying.add(thread)
    try:
        yield
    finally:
        with _turn:
            _delaying.discard(thread)
            if _forking:
                _turn.notify_all()


def notice() -> None:
    """Run the child's callbacks if this process is new. Servers that fork from C skip Python's own hooks."""
    global _pid, _turn, _forking
    if _pid != os.getpid():
        _pid, _turn, _forking = os.getpid(), threading.Condition(), 0
        _delaying.clear()
        for callback in filter(None, [reference() for reference in list(_in_child)]):
            callback()


def _prepare() -> None:
    global _forking
    with _turn:
        _forking += 1
        _turn.wait_for(lambda: _delaying <= {threading.get_ident()}, _LONGEST_WAIT)
    for callback in _before:
        callback()


def _resume() -> None:
    global _forking
    with _turn:
        _forking -= 1
        _turn.notify_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare, after_in_parent=_resume, after_in_child=notice)
