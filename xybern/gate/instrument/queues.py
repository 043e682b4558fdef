"""A scope follows work through queues, so that a shared worker never does one user's job as another user.

A worker moves to the session of each job that it takes. It never gains a user that way, since it may be gathering
several jobs to do together.
"""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any
from weakref import WeakSet

from msgspec.structs import replace

from xybern.gate.blocks import runner
from xybern.gate.context import SCOPE, ActiveCall, Scope
from xybern.util.import_hooks import when_imported

Function = Callable[..., Any]

_TRAFFIC = "_xybern_traffic"
_own_threads: WeakSet[object] = WeakSet()


def follow_through_queues() -> None:
    when_imported("queue", partial(_patch, "put", "get"))
    when_imported("asyncio.queues", partial(_patch, "put_nowait", "get_nowait"))  # `put` and `get` call these.


def note_own_thread() -> None:
    """This thread is no pool's, so what it takes from a queue is for itself."""
    _own_threads.add(runner())


class _Traffic:
    """This records who put each of the items that are in one queue."""

    def __init__(self) -> None:
        self.takers: WeakSet[object] = WeakSet()
        self._senders: dict[int, deque[Scope]] = {}
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Traffic, ()

    def add(self, item: object, sender: Scope) -> None:
        with self._lock:
            self._senders.setdefault(id(item), deque()).append(sender)

    def remove(self, item: object, newest: bool = False) -> Scope | None:
        with self._lock:
            if not (senders := self._senders.get(id(item))):
                return None
            if len(senders) == 1:
                del self._senders[id(item)]
            return senders.pop() if newest else senders.popleft()


def _patch(put: str, get: str, module: ModuleType) -> None:
    if module.Queue.__module__ != module.__name__:  # gevent has put its own there, which cannot be changed.
        return
    setattr(module.Queue, put, _putting(getattr(module.Queue, put), module.LifoQueue))
    setattr(module.Queue, get, _getting(getattr(module.Queue, get), module.LifoQueue))


def _traffic(queue: object, scope: Scope, stack: type) -> _Traffic | None:
    """Give None until a session uses the queue, and for a stack, where libraries keep spare connections."""
    traffic: _Traffic | None = getattr(queue, _TRAFFIC, None)
    if traffic is None and scope.session is not None and not isinstance(queue, stack):
        return vars(queue).setdefault(_TRAFFIC, _Traffic())  # type: ignore[no-any-return]
    return traffic


def _putting(put: Function, stack: type) -> Function:
    @wraps(put)
    def put_from_scope(queue: object, /, item: object, *args: Any, **kwargs: Any) -> Any:
        scope = SCOPE.get()
        traffic = _traffic(queue, scope, stack)
        if traffic is None or runner() in traffic.takers:  # A taker that puts is returning what it borrowed.
            return put(queue, item, *args, **kwargs)
        traffic.add(item, scope)
        try:
            return put(queue, item, *args, **kwargs)
        except Exception:
            traffic.remove(item, newest=True)
            raise

    return put_from_scope


def _getting(get: Function, stack: type) -> Function:
    @wraps(get)
    def get_into_scope(queue: object, /, *args: Any, **kwargs: Any) -> Any:
        scope = SCOPE.get()
        if traffic := _traffic(queue, scope, stack):
            traffic.takers.add(runner())
        item = get(queue, *args, **kwargs)
        traffic = getattr(queue, _TRAFFIC, None)
        if traffic and (sender := traffic.remove(item)) and _is_inherited(scope) and not _same_session(scope, sender):
            SCOPE.set(_taking_work(scope, sender))
        return item

    return get_into_scope


def _is_inherited(scope: Scope) -> bool:
    """Say whether the scope came from other code, and not from a session that this code opened."""
    if scope.session is None or scope.session.block is None:
        return scope.session is not None and scope.active_call is not None and not scope.active_call.points
    return not scope.session.block.opened_here()


def _same_session(one: Scope, other: Scope) -> bool:
    mine, theirs = one.session, other.session
    return mine is not None and theirs is not None and (mine.block or mine.id) == (theirs.block or theirs.id)


def _taking_work(worker: Scope, sender: Scope) -> Scope:
    assert worker.session is not None
    user, block = worker.session.principal, worker.session.block
    same_user = user is not None and sender.session is not None and sender.session.principal == user
    if not same_user and user is not None and block is not None and _takes_for_another():
        block.serves_others = True
    if sender.session is None or (
        worker.active_call is not None and worker.active_call.points
    ):  # A tool keeps its own grants.
        return worker if same_user else worker.anonymous()
    sender = replace(sender, active_call=sender.active_call and ActiveCall(sender.active_call.call, []), state=None)
    return sender if same_user else sender.anonymous()


def _takes_for_another() -> bool:
    """Say whether this runs on a worker's behalf, as in `wait_for(queue.get())` or `to_thread(queue.get)`."""
    taker: Any = runner()
    if hasattr(taker, "get_coro"):
        return getattr(taker.get_coro(), "__qualname__", None) == "Queue.get"
    return taker not in _own_threads
