"""A callback runs once a module has been imported, whether that is before or after it was registered."""

import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], None]

_callbacks: dict[str, list[Callback]] = {}


def when_imported(name: str, callback: Callback) -> None:
    """An exception from `callback` fails the import. It runs again if the module is reloaded or imported anew."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _callbacks.setdefault(name, []).append(callback)
    if (module := sys.modules.get(name)) is not None:
        callback(module)


class _Finder:
    def __init__(self) -> None:
        self._asking: set[tuple[int, str]] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        question = (threading.get_ident(), name)
        if name not in _callbacks or question in self._asking:  # Other import hooks ask every finder, as this one does.
            return None
        self._asking.add(question)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._asking.discard(question)
        if spec is not None and (spec.loader is None or hasattr(spec.loader, "exec_module")):
            spec.loader = _NotifyingLoader(spec.loader, name)  # type: ignore[assignment]
        return spec


class _NotifyingLoader:
    def __init__(self, real: Any, name: str) -> None:
        self._real, self._name = real, name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        if self._real is not None:
            return self._real.create_module(spec)
        spec.loader = None  # A namespace package gets its loader only as its module is made.
        module = module_from_spec(spec)
        self._real, spec.loader = spec.loader, self  # type: ignore[assignment]
        return module

    def exec_module(self, module: ModuleType) -> None:
        if module.__spec__ is not None and isinstance(module.__spec__.loader, _NotifyingLoader):
            module.__spec__.loader = module.__loader__ = self._real
        self._real.exec_module(module)
        for callback in list(_callbacks[self._name]):
            callback(module)


_FINDER = _Finder()
