"""A process inherits its parent's connection here. Every Python child loads this, so it is light."""

import json
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from xybern.exceptions import XybernError
from xybern.util.import_hooks import when_imported

VARIABLE = "XYBERN_RUN_PARENT"  # It holds an `Inheritance` in JSON. An empty one leaves the child alone.
# This holds `sitecustomize`.
BOOTSTRAP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "launch", "bootstrap")


class Inheritance(NamedTuple):
    home: str
    options: dict[str, Any]  # These are as for `connect()`.
    found_charter: str | None  # This is the ./charter.yaml that the parent started with.
    packages: list[str]  # These are the frameworks' packages.


class ForWorkers:
    """When `multiprocessing` sends this to a worker, the worker receives what this process offers at that time."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (offer(),)


received: Inheritance | None = None
offer: Callable[[], Inheritance | None] = lambda: received  # noqa: E731 - `xybern.runtime.connection` replaces it


def receive_from_environment() -> None:
    if given := os.environ.get(VARIABLE):
        receive(Inheritance(**json.loads(given)))


def receive(inheritance: Inheritance) -> None:
    """The child connects when it first imports a framework or uses Xybern, so one that does neither pays nothing."""
    global received
    received = inheritance
    if "xybern.runtime.connection" in sys.modules:  # A worker has run its main module already.
        _connect()
    else:
        for package in inheritance.packages:
            when_imported(package, _connect)


def _arrive(inheritance: Inheritance | None) -> ForWorkers:
    if inheritance is not None:
        receive(inheritance)
    return ForWorkers()  # This is for the worker's own workers.


def _connect(_: object = None) -> None:
    assert received is not None
    try:
        import_module("xybern.runtime.connection").follow_parent()
    except XybernError as error:
        if received.options.get("mode") != "observe":
            raise
        import_module("xybern.util.text").warn(f"This child process is not observed: {error}")
