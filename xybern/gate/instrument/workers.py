"""A `SimpleQueue` or a deque cannot be followed, so a thread that takes jobs from one is known by its code."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice, pairwise
from threading import Thread
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_MAX_FUNCTIONS = 8
_MAX_VALUES = 64

Named = tuple[str, object]


def takes_jobs_unseen(thread: Thread) -> bool:
    """Say whether its function, or one that this names, takes from such a channel. None of the program's code runs."""
    state = vars(thread)
    args, kwargs = state.get("_args"), state.get("_kwargs")
    given = (args if type(args) in (tuple, list) else (), kwargs if type(kwargs) is dict else {})
    waiting: list[tuple[Any, Any, Any]] = [(state.get("_target"), *given), (thread.run, (), {})]
    for function, args, kwargs in islice(waiting, _MAX_FUNCTIONS):
        while type(function) is partial:
            args, kwargs, function = (*function.args, *args), function.keywords | kwargs, function.func
        if type(function) is MethodType:
            args, function = (function.__self__, *args), function.__func__
        if type(function) is not FunctionType or not _is_programs(function.__globals__.get("__name__")):
            continue
        reads = _reads_in(function.__code__)
        values = [*zip(function.__code__.co_varnames, args, strict=False), *kwargs.items(), *_held_by(function)]
        for name, value in islice(values, _MAX_VALUES):
            if not _ways_to_take(type(value)).isdisjoint(reads.get(name, ())):
                return True
            if type(value) in (FunctionType, MethodType):
                waiting.append((value, args, kwargs))  # A decorator passes on what it was given.
                continue
            for attribute in reads.get(name, ()):
                values.append((attribute, _attribute(value, attribute)))
    return False


def _ways_to_take(kind: type) -> set[str]:
    if issubclass(kind, deque):
        return {"pop", "popleft"}
    return {"get", "get_nowait"} if issubclass(kind, getattr(sys.modules.get("_queue"), "SimpleQueue", ())) else set()


def _is_programs(module: object) -> bool:
    """The standard library's locks and queues have deques of their own, and so do we."""
    return type(module) is str and (top := module.partition(".")[0]) != "xybern" and top not in sys.stdlib_module_names


def _attribute(owner: object, name: str) -> object:
    from inspect import getattr_static

    if type(owner) not in (ModuleType, type) and not _is_programs(type(owner).__module__):
        return None
    found = getattr_static(owner, name, None)
    return MethodType(found, owner) if type(found) is FunctionType and type(owner) is not ModuleType else found


@lru_cache(maxsize=1024)
def _reads_in(code: CodeType) -> dict[str, list[str]]:
    """Give the attributes that the code reads from each name, or from a variable that it copies the name to."""
    from dis import get_instructions

    reads: dict[str, list[str]] = {}
    copies = []
    for one, then in pairwise(each for each in get_instructions(code) if each.opname != "EXTENDED_ARG"):
        name = one.argval[-1] if "_LOAD_FAST" in one.opname else one.argval  # Two steps may be joined in one.
        if "LOAD_" in one.opname and type(name) is str:
            if then.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                reads.setdefault(name, []).append(then.argval)
            elif then.opname == "STORE_FAST":
                copies.append((name, then.argval))
    inner = [pair for each in code.co_consts if type(each) is CodeType for pair in _reads_in(each).items()]
    for name, attributes in (*inner, *((name, reads.get(copy, [])) for name, copy in copies)):
        reads[name] = reads.get(name, []) + attributes
    return {name: list(dict.fromkeys(attributes)) for name, attributes in reads.items()}


def _held_by(function: FunctionType) -> Iterator[Named]:
    code, scope = function.__code__, function.__globals__
    yield from zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has yet to be given a value.
            yield name, cell.cell_contents
    yield from ((name, scope[name]) for name in code.co_names if name in scope)
