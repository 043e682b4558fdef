"""What an object holds, or a function closes over, read without running any property or lazy loader."""

from contextlib import suppress
from functools import lru_cache
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any


def attributes(subject: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if type(subject) is FunctionType:
        for name, cell in zip(subject.__code__.co_freevars, subject.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable is not set yet.
                found[name] = cell.cell_contents
    elif not issubclass(type(subject), type | ModuleType):
        for name, slot in _slots(type(subject)):
            with suppress(AttributeError):
                found |= slot.__get__(subject) if name == "__dict__" else {name: slot.__get__(subject)}
    return found


@lru_cache(maxsize=1024)
def _slots(kind: type) -> list[tuple[str, Any]]:
    return [
        (name, slot)
        for base in kind.__mro__
        for name, slot in vars(base).items()
        if type(slot) is MemberDescriptorType or (name == "__dict__" and type(slot) is GetSetDescriptorType)
    ]
