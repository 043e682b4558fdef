"""This attaches each adapter when its framework is imported, and keeps account of what really attached."""

import os
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Literal

from xybern.adapters import web
from xybern.adapters._core import catalog, distributions
from xybern.adapters._core.contract import Adapter, Discovery, Framework, Guard, Hook, Patch
from xybern.exceptions import ConfigError
from xybern.gate import active
from xybern.util.import_hooks import when_imported
from xybern.util.text import warn

HookState = Literal["waiting", "active", "absent", "failed"]  # waiting: its module has not been imported

states: dict[str, dict[str, HookState]] = {}  # by framework, then hook
gaps: list[str] = []

_watched: set[str] = set()
_connecting = False


def attach_all() -> None:
    """This raises if a framework that is already imported cannot be governed, and this process enforces."""
    global _connecting
    web.follow_requests()
    _connecting = True
    try:
        for framework in catalog.frameworks():
            if framework.name not in _watched and active.gate().registry.covers(framework.name):
                _watched.add(framework.name)
                when_imported(framework.package, partial(_attach, framework))
                for companion in framework.companions:
                    when_imported(companion, partial(_import_early, framework))
    finally:
        _connecting = False
    _stop_if_enforcing()


def adapter_of(framework: Framework) -> Adapter:
    adapter: Adapter = import_module(framework.adapter).ADAPTER
    return adapter


def hooks_of(framework: Framework) -> list[Guard | Patch | Discovery]:
    """This gives those for the version that is installed."""
    adapter, found = adapter_of(framework), distributions.find(framework.distributions)
    if not adapter.by_major:
        return list(adapter.hooks)
    major = found.version.partition(".")[0] if found else ""
    reached = [first for first in adapter.by_major if not major.isdigit() or first <= int(major)]
    return [*adapter.hooks, *adapter.by_major[max(reached, default=min(adapter.by_major))]]


def name_of(hook: Hook) -> str:
    return f"{hook.module}.{hook.path}"


def _import_early(framework: Framework, _: ModuleType) -> None:
    if distributions.find(framework.distributions):
        import_module(framework.package)


def _attach(framework: Framework, package: ModuleType) -> None:
    if framework.name not in states and _is_the_framework(framework, package):
        states[framework.name] = {}
        try:
            hooks = hooks_of(framework)
        except Exception as error:
            _note_gap(framework, framework.adapter, error)
            hooks = []
        for hook in hooks:
            states[framework.name][name_of(hook)] = "waiting"
            when_imported(hook.module, partial(_install, framework, hook))
            if states[framework.name][name_of(hook)] == "waiting" and not _has_module(package, hook.module):
                _note_misfit(framework, hook, ModuleNotFoundError(f"there is no module {hook.module}"))
    if not _connecting:
        _stop_if_enforcing()


def _install(framework: Framework, hook: Guard | Patch | Discovery, module: ModuleType) -> None:
    from xybern.adapters._core import patching

    try:
        patching.install(hook, module, framework.name, find_existing=_connecting)
        states[framework.name][name_of(hook)] = "active"
    except Exception as error:
        _note_misfit(framework, hook, error)
        if not _connecting:
            _stop_if_enforcing()


def _note_misfit(framework: Framework, hook: Guard | Patch | Discovery, error: Exception) -> None:
    absent = hook.optional and isinstance(error, AttributeError | ModuleNotFoundError)
    states[framework.name][name_of(hook)] = "absent" if absent else "failed"
    if not absent:
        _note_gap(framework, name_of(hook), error)


def _note_gap(framework: Framework, what: str, error: Exception) -> None:
    found = distributions.find(framework.distributions)
    gap = f"{framework.name} {found.version if found else ''} cannot be governed: {what} no longer fits ({error})"
    if gap not in gaps:
        gaps.append(gap)
        if not active.gate().policy.confirm():
            warn(f"{gap}. Run `xybern doctor`.")


def _stop_if_enforcing() -> None:
    if gaps and active.gate().policy.confirm():
        raise ConfigError("\n".join([*gaps, "Run `xybern doctor`. Upgrade Xybern, or use a version that it lists."]))


def _is_the_framework(framework: Framework, package: ModuleType) -> bool:
    """This is false for a user's own module of the same name."""
    distribution = distributions.find(framework.distributions)
    if distribution is None:
        return False
    installed = os.path.join(os.path.dirname(distribution.metadata), *framework.package.split("."))
    if not os.path.isdir(installed):  # an editable install keeps its code elsewhere
        return hasattr(package, "__path__")
    return any(os.path.samefile(folder, installed) for folder in getattr(package, "__path__", ()))


def _has_module(package: ModuleType, name: str) -> bool:
    """Looks without importing, so that a module which a release has dropped is not waited for in vain."""
    if not name.startswith(package.__name__ + "."):
        return True  # it belongs to a companion package, which need not be installed
    folders = list(package.__path__)
    for part in name.removeprefix(package.__name__ + ".").split("."):
        spec = PathFinder.find_spec(part, folders)
        if spec is None:
            return False
        folders = [path for folder in folders if os.path.isdir(path := os.path.join(folder, part))]
    return True
