"""This module reads what an object holds, or a function closes over, without running any of its code."""

from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from xybern.values.containers import stored


def attributes(subject: Any) -> dict[str, Any]:
    if type(subject) is not FunctionType:
        return {} if issubclass(type(subject), type | ModuleType) else stored(subject)
    found: dict[str, Any] = {}
    for name, cell in zip(subject.__code__.co_freevars, subject.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable is not set yet.
            found[name] = cell.cell_contents
    return found
