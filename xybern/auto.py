"""Two lines govern a program: `from xybern import auto`, then `auto.connect()`."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import TypedDict, Unpack

from xybern.model.admin import Escalation
from xybern.runtime import connection, summary
from xybern.runtime.summary import Connection
from xybern.util.text import say

__all__ = ["Connection", "Options", "connect"]


class Options(TypedDict, total=False):
    mode: str | None
    api_key: str | None
    base_url: str | None
    charter: str | PathLike[str] | None
    fail_open: bool | None
    timeout: float | None
    redact: bool | None
    decide: str | None
    frameworks: str | Sequence[str] | None
    agent: str | None
    agents: str | Sequence[str] | None
    skip: str | Sequence[str] | None
    escalation_wait: float | None
    on_escalation: Callable[[Escalation], object] | None
    on_hold: str | None
    on_refusal: str | None
    trace: bool | None


def connect(**options: Unpack[Options]) -> Connection:
    """Govern every agent in this process, whether it is built before or after this call.

    With no options it observes: everything is recorded, and nothing is refused. `mode="enforce"` acts on verdicts.
    Calling it again changes the options that it names. A bad option or Charter raises `ConfigError`.
    """
    connection.connect(options)
    connected = connection.describe()
    if connected != summary.shown_at_launch:
        say(connected.summary())
    return connected
