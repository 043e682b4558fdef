"""Xybern authorises AI agents: every tool call and hand-off is checked before it runs.

from xybern import auto
auto.connect(mode="enforce")
"""

from importlib import import_module

from xybern._version import __version__ as __version__
from xybern.exceptions import (
    ApprovalRejected,
    CharterError,
    ConfigError,
    PolicyBlocked,
    PolicyEscalated,
    SessionTerminated,
    XybernError,
    XybernUnavailable,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from xybern import auto
    from xybern.api import aauthorize, authorize, flush, on_decision, protected, session
    from xybern.charter import Charter
    from xybern.decision import Decision
    from xybern.model.admin import Escalation

__all__ = [
    "ApprovalRejected",
    "Charter",
    "CharterError",
    "ConfigError",
    "Decision",
    "Escalation",
    "PolicyBlocked",
    "PolicyEscalated",
    "SessionTerminated",
    "XybernError",
    "XybernUnavailable",
    "aauthorize",
    "authorize",
    "auto",
    "flush",
    "on_decision",
    "protected",
    "session",
]

_HOMES = {"Charter": "xybern.charter", "Decision": "xybern.decision", "Escalation": "xybern.model.admin"}


def __getattr__(name: str) -> object:
    """Names load at first use, so that commands and hooks import only what they need."""
    if name not in __all__:
        raise AttributeError(f"module 'xybern' has no attribute {name!r}")
    value = (
        import_module("xybern.auto") if name == "auto" else getattr(import_module(_HOMES.get(name, "xybern.api")), name)
    )
    globals()[name] = value
    return value
