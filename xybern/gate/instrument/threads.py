"""This module carries the scope into threads and pools.

Only our own context variable is carried. Copying the whole context would change what a program sees.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cache, partial, wraps
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from xybern.gate import faults
from xybern.gate.blocks import Daemon
from xybern.gate.context import OUTSIDE, SCOPE, Scope, Session, carried_on
from xybern.gate.instrument.queues import follow_through_queues, note_own_thread
from xybern.gate.instrument.workers import takes_jobs_unseen
from xybern.model.request import ChainState
from xybern.util.import_hooks import when_imported

Function = Callable[..., Any]


@cache
def follow_into_threads() -> None:
    threading.Thread.start = _start_in_scope(threading.Thread.start)  # type: ignore[method-assign,assignment]
    when_imported("concurrent.futures.thread", _patch_thread_executor)
    when_imported("concurrent.futures.process", _patch_process_executor)
    when_imported("multiprocessing.pool", _patch_pools)
    follow_through_queues()


def _run_in(scope: Scope, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    token = SCOPE.set(scope)
    try:
        return function(*args, **kwargs)
    finally:
        SCOPE.reset(token)


def _start_in_scope(start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    @wraps(start)
    def start_in_scope(thread: threading.Thread) -> None:
        scope = SCOPE.get()
        if scope is not OUTSIDE and thread.ident is None:
            own_run, run = vars(thread).get("run"), thread.run
            scope = _for_own_thread(scope, thread)

            def run_in_scope() -> None:
                if own_run is None:
                    vars(thread).pop("run", None)
                else:
                    vars(thread)["run"] = own_run
                note_own_thread()
                _run_in(scope, run)

            vars(thread)["run"] = run_in_scope  # Setting it on the instance covers a subclass's own run().
        start(thread)

    return start_in_scope


def _for_own_thread(scope: Scope, thread: threading.Thread) -> Scope:
    """A thread that a worker starts is in as much doubt as that worker."""
    session, runs_an_agent = scope.session, scope.team is not None and scope.active_call is None
    if session is None or session.principal is None or runs_an_agent:
        return scope
    try:
        takes_jobs = takes_jobs_unseen(thread)
    except Exception as error:
        faults.note(error, "A thread's code could not be read")
        takes_jobs = True
    if takes_jobs or (thread.daemon and session.daemon is None):
        return replace(scope, session=replace(session, daemon=Daemon(takes_jobs)))
    return scope


def _patch_thread_executor(module: ModuleType) -> None:
    def carry(pool: object, work: Function) -> Function:
        """Another interpreter has none of our objects, and cannot be sent them."""
        elsewhere = any(base.__module__ == "concurrent.futures.interpreter" for base in type(pool).__mro__)
        return work if elsewhere else _for_thread(work)

    module.ThreadPoolExecutor.submit = _submit_in_scope(module.ThreadPoolExecutor.submit, carry)


def _patch_process_executor(module: ModuleType) -> None:
    pool = module.ProcessPoolExecutor
    pool.submit = _submit_in_scope(pool.submit, lambda _, work: _for_process(work))


def _patch_pools(module: ModuleType) -> None:
    def carry(pool: object, work: Function) -> Function:
        return _for_thread(work) if isinstance(pool, module.ThreadPool) else _for_process(work)

    start = module.Pool.__init__
    module.Pool.__init__ = wraps(start)(lambda *args, **kwargs: _run_in(OUTSIDE, start, *args, **kwargs))
    for method in ("apply_async", "_map_async", "imap", "imap_unordered"):
        setattr(module.Pool, method, _submit_in_scope(getattr(module.Pool, method), carry, keyword="func"))


def _submit_in_scope(submit: Function, carry: Callable[[object, Function], Function], keyword: str = "") -> Function:
    """Workers are reused. So they start outside any scope, and each piece of work brings that of its submitter."""

    @wraps(submit)
    def submit_in_scope(pool: object, /, *args: Any, **kwargs: Any) -> Any:
        if SCOPE.get() is OUTSIDE:
            return submit(pool, *args, **kwargs)
        if args:
            args = (carry(pool, args[0]), *args[1:])
        elif keyword in kwargs:
            kwargs[keyword] = carry(pool, kwargs[keyword])
        return _run_in(OUTSIDE, submit, pool, *args, **kwargs)

    return submit_in_scope


def _for_thread(work: Function) -> Function:
    return partial(_run_in, SCOPE.get(), work)


def _for_process(work: Function) -> Function:
    scope = SCOPE.get().vouched()
    state = replace(scope.carried(), prompt=scope.chain and scope.chain.prompt)
    return partial(_run_carried, state, scope.session and replace(scope.session, block=None, daemon=None), work)


def _run_carried(state: ChainState, session: Session | None, work: Function, /, *args: Any, **kwargs: Any) -> Any:
    with carried_on(state, session):
        return work(*args, **kwargs)
