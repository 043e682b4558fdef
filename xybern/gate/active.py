"""This module holds the gate that is in use. Patches are made once, and look it up on every call."""

from collections.abc import Callable

from xybern.gate.gate import Gate

# `xybern.runtime.connection` sets this to a function that connects with the defaults if nobody has yet.
gate: Callable[[], Gate]
