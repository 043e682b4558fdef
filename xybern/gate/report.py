"""Telling people and programs about decisions: trace lines, and callbacks."""

import sys
from collections.abc import Callable

from xybern.model.decision import Decision
from xybern.model.text import say, visible

listeners: list[Callable[[Decision], object]] = []

# For each verdict: its mark, the mark where stderr is not UTF-8, its word when enforced, and when observed.
_LOOKS = {
    "allow": ("✓", "+", "allowed", "allowed"),
    "escalate": ("⏸", "?", "held", "would hold"),
    "block": ("✕", "x", "refused", "would refuse"),
    "terminate": ("■", "!", "ended", "would end"),
}


def notify(decision: Decision) -> None:
    for listener in tuple(listeners):
        try:
            listener(decision)
        except Exception as error:
            log_failure("on_decision", error)


def log_failure(callback: str, error: Exception) -> None:
    import logging

    logging.getLogger("xybern").error("The %s callback failed", callback, exc_info=error)


def trace(decision: Decision, seconds: float, waiting: bool) -> None:
    unicode = "utf" in str(getattr(sys.stderr, "encoding", None) or "utf").lower()
    mark, plain_mark, enforced, observed = _LOOKS[decision.verdict]
    subject = decision.action if decision.target is None else f"{'→' if unicode else '->'} {decision.target}"
    word = f"{enforced:<8}" if decision.enforced else f"{observed:<12}"
    status = f"{mark if unicode else plain_mark} {word}"
    say(visible(f"xybern  {status}  {subject:<14}  {decision.agent:<10}  {_details(decision, seconds, waiting)}"))


def _details(decision: Decision, seconds: float, waiting: bool) -> str:
    if decision.verdict == "escalate" and decision.escalation_id:
        return f"{decision.reason} ({decision.escalation_id})" + (", waiting" if waiting else "")
    if decision.verdict != "allow":
        return decision.reason
    parts = [
        "hand-off" if decision.target else None,
        f"for {decision.on_behalf_of}" if decision.on_behalf_of else None,
        decision.reason if decision.escalation_id else None,
        decision.usage,
        f"{seconds * 1000:.1f} ms",
    ]
    return ", ".join(filter(None, parts))
