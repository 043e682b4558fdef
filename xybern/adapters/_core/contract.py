"""An adapter declares these."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from xybern.gate.calls import Call
from xybern.gate.gate import InterceptionPoint
from xybern.gate.instrument.wrappers import guarded
from xybern.gate.registry import Describe

Function = Callable[..., Any]
# Whether a hook covers overrides, present and future. "own" is "only", for a method that the base class lacks.
Subclasses = Literal["no", "also", "only", "own"]


class Hook(Struct):
    module: str
    path: str  # `function` or `Class.method`, in that module


class Guard(Hook):
    """This puts the gate in front of a function of any kind. `read` takes the same parameters, and says what the call
    is.

    Those of its parameters that have no default and are not positional-only must still exist in the framework.
    """

    read: Callable[..., Call | None]
    subclasses: Subclasses = "no"
    optional: bool = False  # some versions lack it, and are whole without it
    wrap: Callable[[Function, InterceptionPoint], Function] = guarded  # for work that is put off; see `wrappers`


class Patch(Hook):
    """This replaces a function with what `wrap` makes of it, for what a `Guard` cannot say."""

    wrap: Callable[[Function], Function]
    subclasses: Subclasses = "no"
    optional: bool = False


class Found(Struct):
    agent: str | None  # None if it has no name
    tools: Mapping[str, Describe]


class Discovery(Hook):
    """This finds agents among the instances of the class at `path`, built before `connect()` or after."""

    find: Callable[[Any], Iterable[Found]]
    built_by: str | None = None  # a function in the same module that returns one; by default the class's __init__
    optional: bool = False
    changed_by: tuple[str, ...] = ()  # methods, or decorators, that give one its name or more tools later


class Adapter(Struct, frozen=True):
    tested: str  # the versions that our tests run on
    hooks: Sequence[Guard | Patch | Discovery]
    # Given a name and a function, makes them a tool in the framework, and calls it as a model would. For `doctor`.
    # It is left out only where the framework runs no tool itself.
    canary: Callable[[str, Callable[[], str]], object] | None = None
    # Further hooks, by the major version from which they apply, until the next one listed.
    by_major: Mapping[int, Sequence[Guard | Patch | Discovery]] = {}


class Framework(Struct, frozen=True):
    """Other packages add one through the entry point group `xybern.adapters`."""

    name: str
    package: str  # importing this attaches the adapter
    distributions: tuple[str, ...]  # any of which provides the package; a user's own module of that name is left alone
    adapter: str  # the module whose `ADAPTER` it is. Importing that must not import the framework.
    out_of_reach: tuple[str, ...] = ()
    goes_with: tuple[str, ...] = ()  # frameworks that are selected whenever this one is
    # Packages built on it that hooks name. They would be only half imported by the time that they import it.
    companions: tuple[str, ...] = ()
