"""Whether an adapter is sure to meet the calls that a model is about to ask for.

Such a call is left to the adapter, which knows the agent, the validated arguments, and whether the tool is a hand-off
or only ends a run. Any other is decided at the model's reply.
"""

import sys
import sysconfig
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from types import FrameType

from xybern.adapters._core import catalog
from xybern.adapters._core.contract import Found
from xybern.gate.context import SCOPE
from xybern.gate.registry import AgentRegistry
from xybern.model.agents import CUSTOM
from xybern.model_calls import NAME
from xybern.util.bounded_cache import BoundedCache

_PROGRAM = ""
_LANGCHAIN = ("langchain", "langgraph")  # Its models are also used by themselves, even inside a graph.
_ALWAYS_RUNS_TOOLS = "semantic-kernel"
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")

_run_by_langchain = BoundedCache()
_left_to_program = BoundedCache()


def run_by_langchain(names: Iterable[str]) -> list[Found]:
    """An adapter says this of the tools that it finds in a tool node or an executor."""
    for name in names:
        _run_by_langchain.put(name, True)
    return []


def left_to_program(names: Iterable[str]) -> list[Found]:
    """An adapter says this of the tools that its framework offers to a model, but does not run."""
    for name in names:
        _left_to_program.put(name, True)
    return []


def will_meet(registry: AgentRegistry) -> Callable[[str], bool]:
    """This is asked where the request is sent, since the stack there shows who sends it."""
    scope = SCOPE.get()
    in_run = scope.team is not None and (scope.active_call is None or scope.active_call.call.delegates)
    if not in_run and "semantic_kernel" not in sys.modules:
        return _never
    sender = _sender()
    if sender is None and (running := registry.registered.get((scope.agent, None))) not in _LANGCHAIN:
        sender = running
    if sender in _LANGCHAIN and in_run:
        return _run_by_langchain.__contains__
    if sender and sender not in (NAME, CUSTOM) and registry.covers(sender) and (in_run or sender == _ALWAYS_RUNS_TOOLS):
        return lambda name: name not in _left_to_program
    return _never


def _never(name: str) -> bool:
    return False


def _sender() -> str | None:
    """The nearest framework or program on the stack. A request that has a task or thread to itself has neither."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and (module := frame.f_globals.get("__name__", "")) != "asyncio.events":
        if (owner := _owner(module, frame.f_code.co_filename)) is not None:
            return owner
        frame = frame.f_back
    return None


@lru_cache(maxsize=4096)
def _owner(module: str, file: str) -> str | None:
    is_installed = any(folder in file for folder in _LIBRARY_FOLDERS)
    for framework in catalog.frameworks() if is_installed else ():
        if any(f"{module}.".startswith(f"{package}.") for package in (framework.package, *framework.companions)):
            return framework.name
    is_library = is_installed or module.startswith("xybern.") or file.startswith((_standard_library(), "<frozen"))
    return None if is_library else _PROGRAM


@cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib")
