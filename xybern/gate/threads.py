"""Carrying the scope into threads and pools, and keeping the gate's own waits off event loops.

Only our own context variable is carried. Copying the whole context would change what a program sees.
"""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from functools import cache, partial, wraps
from types import ModuleType
from typing import TYPE_CHECKING, Any

from xybern.gate.context import OUTSIDE, SCOPE, Scope
from xybern.gate.imports import when_imported
from xybern.model import forks

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

_OWN_THREADS = 32


@cache
def follow_into_threads() -> None:
    threading.Thread.start = _start_in_scope(threading.Thread.start)  # type: ignore[method-assign,assignment]
    when_imported("concurrent.futures.thread", partial(_patch_pool, "ThreadPoolExecutor", ["submit"]))
    pool_methods = ["apply_async", "_map_async", "imap", "imap_unordered"]
    when_imported("multiprocessing.pool", partial(_patch_pool, "ThreadPool", pool_methods))


def off_the_loop(function: Callable[[], Any]) -> Awaitable[Any]:
    """Not the loop's own pool: tools that fill it would leave none for the decisions that they wait on."""
    import asyncio

    return asyncio.wrap_future(_own_pool().submit(function))


@cache
def _own_pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_OWN_THREADS, "xybern")


def _run_in(scope: Scope, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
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

            def run_in_scope() -> None:
                if own_run is None:
                    vars(thread).pop("run", None)
                else:
                    vars(thread)["run"] = own_run
                _run_in(scope, run)

            vars(thread)["run"] = run_in_scope  # on the instance, so that a subclass's own run() is covered
        start(thread)

    return start_in_scope


def _patch_pool(name: str, methods: list[str], module: ModuleType) -> None:
    pool = getattr(module, name)
    for method in methods:
        setattr(pool, method, _submit_in_scope(getattr(pool, method), keyword=None if method == "submit" else "func"))


def _submit_in_scope(submit: Callable[..., Any], keyword: str | None) -> Callable[..., Any]:
    """Workers are reused, so each piece of work takes the scope of whoever submitted it, even if that is none."""

    @wraps(submit)
    def submit_in_scope(pool: object, /, *args: Any, **kwargs: Any) -> Any:
        if args:
            args = (partial(_run_in, SCOPE.get(), args[0]), *args[1:])
        elif keyword in kwargs:
            kwargs[keyword] = partial(_run_in, SCOPE.get(), kwargs[keyword])
        return submit(pool, *args, **kwargs)

    return submit_in_scope


forks.in_child(_own_pool.cache_clear)
