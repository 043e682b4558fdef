"""This puts one hook in place."""

import gc
import inspect
from collections.abc import Callable, Iterator
from functools import partial, reduce, wraps
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from xybern.adapters._core.contract import Discovery, Function, Guard, Patch
from xybern.gate import active, faults
from xybern.gate.gate import InterceptionPoint

Wrap = Callable[[Function], Function]

# Kept apart from the functions, since functools.wraps would copy a mark onto someone else's wrapper.
_hooks_in: WeakKeyDictionary[Function, list[object]] = WeakKeyDictionary()


def install(hook: Guard | Patch | Discovery, module: ModuleType, framework: str, find_existing: bool) -> None:
    """This raises if the hook does not fit."""
    if isinstance(hook, Discovery):
        _install_discovery(hook, module, framework, find_existing)
        return
    owner, name = _locate(module, hook.path, present=hook.subclasses != "own")
    if isinstance(hook, Guard):
        if hook.subclasses != "own":
            _check_parameters(hook.read, getattr(owner, name))
        wrap: Wrap = lambda function: hook.wrap(function, InterceptionPoint(hook.read, framework))  # noqa: E731
    else:
        wrap = hook.wrap
    if hook.subclasses in ("no", "also"):
        replace(owner, name, wrap, hook)
    if hook.subclasses != "no":
        _for_each_subclass(owner, partial(_replace_override, base=owner, name=name, wrap=wrap, hook=hook))


def _locate(module: ModuleType, path: str, present: bool = True) -> tuple[Any, str]:
    *owners, name = path.split(".")
    owner = reduce(getattr, owners, module)
    if present:
        getattr(owner, name)
    return owner, name


def _check_parameters(read: Function, target: Function) -> None:
    offered = inspect.signature(target).parameters
    for name, parameter in inspect.signature(read).parameters.items():
        named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if named and parameter.default is parameter.empty and name not in offered:
            raise TypeError(f"it has no parameter {name}")


def replace(owner: Any, name: str, wrap: Wrap, hook: object) -> None:
    """Each hook wraps a function only once."""
    original = inspect.getattr_static(owner, name)
    descriptor = type(original) if isinstance(original, staticmethod | classmethod) else None
    function = original.__func__ if descriptor else original
    earlier = _hooks_in.get(function, []) if inspect.isfunction(function) else []
    if not any(hook is other for other in earlier):
        plain = type(function) is FunctionType or inspect.ismodule(owner)  # a proxy passes for one with isinstance
        wrapped = wrap(function if plain or descriptor else _unbound(function))
        _hooks_in[wrapped] = [*earlier, hook]
        setattr(owner, name, descriptor(wrapped) if descriptor else wrapped)


def _unbound(descriptor: Any) -> Function:
    """A plain function for a method that some decorator has made into an object."""

    def method(self: object, /, *args: Any, **kwargs: Any) -> Any:
        bound = descriptor.__get__(self, type(self)) if hasattr(type(descriptor), "__get__") else descriptor
        return bound(*args, **kwargs)

    async def awaited(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return await method(self, *args, **kwargs)

    return wraps(descriptor)(awaited if inspect.iscoroutinefunction(descriptor) else method)


def _replace_override(subclass: type, base: type, name: str, wrap: Wrap, hook: object) -> None:
    """Also where the override comes from a mixin, which is itself no subclass."""
    definer = next((ancestor for ancestor in subclass.__mro__ if name in vars(ancestor)), base)
    if definer not in base.__mro__ and callable(getattr(subclass, name)):
        replace(subclass, name, wrap, hook)


def _for_each_subclass(base: type, visit: Callable[[type], None]) -> None:
    own = vars(base).get("__init_subclass__")

    def init_subclass(subclass: type, /, **options: Any) -> None:
        if own is None:
            super(base, subclass).__init_subclass__(**options)  # type: ignore[arg-type]
        else:
            own.__func__(subclass, **options)
        visit(subclass)

    base.__init_subclass__ = classmethod(init_subclass)  # type: ignore[assignment,method-assign]
    for subclass in _subclasses(base):
        visit(subclass)


def _subclasses(base: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(base)
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)


def _install_discovery(hook: Discovery, module: ModuleType, framework: str, find_existing: bool) -> None:
    def register(instance: object) -> None:
        gate = active.gate()
        try:
            for found in hook.find(instance) if gate.registry.covers(framework) else ():
                gate.registry.register(found.agent or gate.settings.agent, framework, found.tools)
        except Exception as error:  # it is registered when it first acts
            faults.note(error, "An agent could not be described")

    def introducing(build: Function) -> Function:
        @wraps(build)
        def build_and_introduce(*args: Any, **kwargs: Any) -> Any:
            built = build(*args, **kwargs)
            register(built if hook.built_by else args[0])
            return built

        return build_and_introduce

    def introducing_again(change: Function) -> Function:
        @wraps(change)
        def change_and_introduce(instance: object, /, *args: Any, **kwargs: Any) -> Any:
            result = change(instance, *args, **kwargs)
            if not args and inspect.isfunction(result):  # given only options, it returns the decorator itself
                return partial(introducing_again(lambda _, function: result(function)), instance)
            register(instance)
            return result

        return change_and_introduce

    kind = getattr(*_locate(module, hook.path))
    for name in hook.changed_by:
        replace(kind, name, introducing_again, hook)
    replace(*_locate(module, hook.built_by or f"{hook.path}.__init__"), introducing, hook)
    if find_existing:
        kinds = {id(kind), *map(id, _subclasses(kind))}
        for instance in [thing for thing in gc.get_objects() if id(type(thing)) in kinds]:
            register(instance)
