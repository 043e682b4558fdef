"""A tool holds the object that it is a method of, and the values that it closes over. None of its code runs here."""

import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial
from itertools import filterfalse
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from xybern.values.attributes import attributes

_LIBRARIES = (
    *("ag2", "agent_framework", "agents", "agno", "autogen_", "crewai", "deepagents", "fastmcp", "google.adk"),
    *("langchain", "llama_index", "mcp", "mcpadapt", "pydantic_ai", "semantic_kernel", "smolagents", "strands"),
)
_BASES = ("BaseTool", "Tool", "Toolkit", "FunctionTool", "BaseToolSpec", "AgentTool", "RunnableSerializable")
_MAX_HOLDERS = 16


class Holder(NamedTuple):
    name: str
    module: str
    values: dict[str, Any]
    constants: Mapping[str, Any] = {}  # the module's variables that a function names

    @property
    def is_a_librarys(self) -> bool:
        return is_library(self.module)


def holders(subjects: Iterable[Any]) -> list[Holder]:
    """A closure comes first, and then each object in it."""
    return [holder for subject in subjects for holder in _holders(subject)][:_MAX_HOLDERS]


def values_of(subject: object, without: frozenset[str] = frozenset()) -> dict[str, Any]:
    """This gives its attributes, with those that pydantic keeps apart."""
    if type(subject) is dict:
        return {name: value for name, value in subject.items() if type(name) is str}
    found = {} if type(subject) is FunctionType else attributes(subject)
    found |= found.get("__pydantic_private__") or {}
    return {name: found[name] for name in filterfalse(without.__contains__, found) if not name.startswith("__")}


@lru_cache(maxsize=1024)
def is_library(module: str) -> bool:
    """A program's own package may well be called `agents`, so it must also be an installed one."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.startswith(_LIBRARIES) and ("site-packages" in file or "dist-packages" in file)


def _holders(subject: Any) -> Iterator[Holder]:
    kind = type(subject)
    if kind is MethodType:
        yield from _holders(subject.__self__)
        yield from _holders(subject.__func__)
    elif issubclass(kind, partial):
        yield from _holders(subject.func)
        yield from _with_objects(_of_partial(subject))
    elif kind is FunctionType and (inner := inspect.unwrap(subject)) is not subject:
        yield from _holders(inner)
    elif kind is FunctionType:
        named = {name: subject.__globals__[name] for name in subject.__code__.co_names if name in subject.__globals__}
        yield from _with_objects(Holder(subject.__name__, subject.__module__ or "", attributes(subject), named))
    elif subject is not None:
        yield _of_object(subject)


def _with_objects(holder: Holder) -> Iterator[Holder]:
    yield holder
    for value in holder.values.values():
        if type(value) is partial:
            yield _of_partial(value)
        elif type(value) is FunctionType and not holder.is_a_librarys:  # The tool wraps this function.
            yield Holder(value.__name__, value.__module__ or "", attributes(value))
        elif type(value) is not dict and values_of(value):
            yield _of_object(value)


def _of_partial(subject: partial[Any]) -> Holder:
    bound = {str(place): value for place, value in enumerate(subject.args)} | subject.keywords
    return Holder(getattr(subject.func, "__name__", "tool"), getattr(subject.func, "__module__", None) or "", bound)


def _of_object(subject: object) -> Holder:
    kind: type = type(subject)
    return Holder(kind.__name__, kind.__module__, values_of(subject, _common_to_tools(kind)))


@lru_cache(maxsize=1024)
def _common_to_tools(kind: type) -> frozenset[str]:
    """What a framework keeps on every tool says nothing of what this one acts on."""
    names: set[str] = set()
    for base in kind.__mro__:
        if base.__name__ in _BASES and is_library(base.__module__):
            names.update(inspect.get_annotations(base), ("id", "name", "description", "is_initialized"))
            names.update(getattr(getattr(inspect.unwrap(base.__init__), "__code__", None), "co_varnames", ()))  # type: ignore[misc]
    return frozenset(names)
