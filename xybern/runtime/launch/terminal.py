"""Held actions can be answered at the terminal that `xybern run` was started from."""

import os
import queue
import select
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from xybern.config import Settings
from xybern.decision import Decision
from xybern.exceptions import XybernError
from xybern.gate import listeners
from xybern.model.admin import AdminApi
from xybern.runtime.backends import open_admin_api
from xybern.util import forks
from xybern.util.text import say, visible

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


class _Asker:
    """One thread asks about one escalation at a time. Each can still be answered from anywhere else."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._waiting: queue.SimpleQueue[str] | None = None

    def notice(self, decision: Decision) -> None:
        settings = self._settings()
        wanted = settings.base_url is None and settings.escalation_wait > 0 and settings.on_escalation is None
        if wanted and decision.verdict == "escalate" and decision.escalation_id:
            if self._waiting is None:
                self._waiting = queue.SimpleQueue()
                threading.Thread(target=self._run, args=[self._waiting], name="xybern-terminal", daemon=True).start()
            self._waiting.put(decision.escalation_id)

    def _run(self, waiting: "queue.SimpleQueue[str]") -> None:
        while id := waiting.get():
            with suppress(OSError, XybernError):  # It stays held.
                if os.tcgetpgrp(0) == os.getpgrp():  # Reading from the background would stop the program.
                    _ask(open_admin_api(self._settings()), id)


def offer(settings: Callable[[], Settings]) -> None:
    if os.name == "posix" and os.isatty(0) and os.isatty(2):
        asker = _Asker(settings)
        listeners.listeners.append(asker.notice)
        forks.in_child(
            lambda: listeners.listeners.remove(asker.notice) if asker.notice in listeners.listeners else None
        )


def _ask(admin_api: AdminApi, id: str) -> None:
    import termios

    escalation = admin_api.escalation(id)
    if escalation.status != "pending":
        return
    termios.tcflush(0, termios.TCIFLUSH)  # What was typed before the prompt is no answer to it.
    say("\n".join(f"xybern  {visible(line)}" for line in escalation.described()))
    while True:
        print("xybern  Approve? [y/n] ", end="", file=sys.stderr, flush=True)
        while not select.select([0], [], [], 0.1)[0]:
            if admin_api.escalation(id).status != "pending":
                return
        typed = os.read(0, 4096).decode(errors="replace")
        word, _, reason = typed.strip().partition(" ")
        if word.lower() in _ANSWERS:
            admin_api.answer(id, _ANSWERS[word.lower()], reason.strip() or None)
        if word.lower() in _ANSWERS or not typed:
            return
