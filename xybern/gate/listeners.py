"""Trace lines and callbacks tell people and programs about decisions."""

import sys
from collections.abc import Callable, Coroutine
from typing import Any

from xybern.decision import Decision
from xybern.util import interrupts
from xybern.util.steps import in_asyncio
from xybern.util.text import say, visible

listeners: list[Callable[[Decision], object]] = []
_tasks: set[object] = set()  # A loop keeps only weak references to them.

# Each verdict has a mark, a mark for where stderr is not UTF-8, a word when enforced, and one when observed.
_STYLES = {
    "allow": ("✓", "+", "allowed", "allowed"),
    "escalate": ("⏸", "?", "held", "would hold"),
    "block": ("✕", "x", "refused", "would refuse"),
    "terminate": ("■", "!", "ended", "would end"),
}


def notify(decision: Decision) -> None:
    for listener in tuple(listeners):
        try:
            if isinstance(result := listener(decision), Coroutine):
                _run_async(result)
        except Exception as error:
            log_failure("on_decision", error)


def _run_async(coroutine: Coroutine[Any, Any, object]) -> None:
    """Run it as a task where a loop is running, and otherwise to its end."""
    import asyncio

    async def logged() -> None:
        try:
            await coroutine
        except Exception as error:
            log_failure("on_decision", error)

    if in_asyncio():
        _tasks.add(task := asyncio.create_task(logged()))
        task.add_done_callback(_tasks.discard)
    else:
        # This leaves the thread's own loop as it is.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            runner.run(logged())


def log_failure(callback: str, error: Exception) -> None:
    import logging

    interrupts.reraise(error)
    logging.getLogger("xybern").error("The %s callback failed", callback, exc_info=error)


def trace(decision: Decision, seconds: float, waiting: bool) -> None:
    unicode = "utf" in str(getattr(sys.stderr, "encoding", None) or "utf").lower()
    mark, plain_mark, enforced, observed = _STYLES[decision.verdict]
    subject = decision.action if decision.target is None else f"{'→' if unicode else '->'} {decision.target}"
    word = f"{enforced:<8}" if decision.enforced else f"{observed:<12}"
    status = f"{mark if unicode else plain_mark} {word}"
    say(visible(f"xybern  {status}  {subject:<16}  {decision.agent:<10}  {_details(decision, seconds, waiting)}"))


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
