"""These functions offer the gate to code with no framework."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, ParamSpec, TypeVar, overload

from xybern.adapters._core.interrupts import graph_ending
from xybern.decision import Decision
from xybern.gate import listeners
from xybern.gate.calls import ToolCall
from xybern.gate.context import SCOPE, new_session
from xybern.gate.conversations import OpenSession
from xybern.gate.gate import InterceptionPoint
from xybern.gate.instrument.signatures import FunctionSignature
from xybern.gate.instrument.wrappers import guarded
from xybern.gate.permit import Permit
from xybern.model.agents import Tool
from xybern.model.evaluation import BuiltIn
from xybern.runtime import connection
from xybern.util.steps import adrive, drive

P = ParamSpec("P")
R = TypeVar("R")
Listener = TypeVar("Listener", bound=Callable[[Decision], object])

_NOT_GOVERNED = Decision("allow", BuiltIn.NOT_GOVERNED, "This call is not governed")


def authorize(action: str, arguments: Mapping[str, Any] | None = None, agent: str | None = None) -> Decision:
    """Return the decision if the action may run, and otherwise raise `PolicyBlocked`."""
    return _decision(drive(connection.gate().admit(_DIRECT_CALLS, (action, arguments, agent), {})))


async def aauthorize(action: str, arguments: Mapping[str, Any] | None = None, agent: str | None = None) -> Decision:
    """Do as `authorize` does, and leave the event loop running during a hold."""
    return _decision(await adrive(connection.gate().admit(_DIRECT_CALLS, (action, arguments, agent), {})))


@overload
def protected(name: Callable[P, R], /) -> Callable[P, R]: ...
@overload
def protected(name: str | None = None, *, agent: str | None = None) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def protected(name: Any = None, *, agent: str | None = None) -> Any:
    """Make each call of a function an action, named after it unless you give a name."""
    if name is None or isinstance(name, str):
        return partial(_protect, name=name, agent=agent)
    return _protect(name, name=None, agent=agent)


@contextmanager
def session(
    prompt: str | None = None,
    user: str | None = None,
    id: str | None = None,
    attributes: Mapping[str, object] | None = None,
) -> Iterator[OpenSession]:
    """Start a chain for the request `prompt`. `user` says who is asking, and `id` which conversation it is.

    Rules read the user's `attributes` as `user.NAME`.
    """
    gate = connection.gate()
    with new_session(prompt, user, id, attributes):
        yield OpenSession(SCOPE.get(), gate.policy)


def flush(timeout: float = 30.0) -> bool:
    """Wait until this process's records have reached the workspace. False if the seconds ran out first."""
    return connection.flush(timeout)


def on_decision(callback: Listener) -> Listener:
    """Have `callback` called with each decision. If it raises, that is logged and changes nothing."""
    listeners.listeners.append(callback)
    return callback


_DIRECT_CALLS = InterceptionPoint(lambda action, arguments, agent: ToolCall(action, arguments, agent))


def _decision(permit: Permit) -> Decision:
    decided = permit.decided or (permit.scope.active_call.decided if permit.call and permit.scope.active_call else ())
    return decided[0].decision if decided else _NOT_GOVERNED


def _protect(function: Any, name: str | None, agent: str | None) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_protect(function.__func__, name, agent))
    action = name or getattr(function, "__name__", type(function).__name__)
    signature = FunctionSignature(function)

    def read(*args: Any, **kwargs: Any) -> ToolCall:
        rebuild = partial(signature.rebuild, args, kwargs)
        arguments, receiver = signature.arguments(args, kwargs), signature.receiver(args, kwargs)
        context = {"receiver": function if receiver is None else receiver}
        return ToolCall(
            action, arguments, agent, describe=describe, rebuild=rebuild, ending=graph_ending, context=context
        )

    def describe() -> Tool:
        return Tool(action, inspect.getdoc(function), signature.schema())

    return guarded(function, InterceptionPoint(read))
