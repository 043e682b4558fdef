"""A hook process gives one answer. Hosts run the tool when a hook crashes or is late, so we never are."""

import json
import os
import threading
from contextlib import suppress
from typing import NoReturn

from xybern.bridges.coding_agents.events import PROMPT_EVENTS
from xybern.bridges.coding_agents.hosts import CURSOR, Host
from xybern.util.text import say, visible, warn

_REFUSED = 2  # This exit code blocks in every host.


class HookReply:
    """Each way of answering ends the process at once, whatever its other threads are waiting for."""

    def __init__(self, host: Host, deadline: float) -> None:
        self.host = host
        self.event: object = None
        self.enforcing = True  # This is assumed until the mode is known.
        self._lock = threading.Lock()
        timer = threading.Timer(deadline, self.fail, [f"There was no verdict within {deadline:g} seconds"])
        timer.daemon = True
        timer.start()

    def accept(self) -> NoReturn:
        """Say as little as the host allows. An `allow` would make Claude Code skip its own prompt."""
        self._end(0, {"continue": True} if self.event in PROMPT_EVENTS else {"permission": "allow"})

    def refuse(self, reason: str) -> NoReturn:
        message = visible(f"Xybern: {reason}")
        self._end(_REFUSED, {"permission": "deny", "user_message": message, "agent_message": message}, message)

    def fail(self, problem: str) -> NoReturn:
        if self.enforcing:
            self.refuse(f"This did not run, because it could not be authorised: {problem}")
        warn(visible(f"This went unobserved: {problem}"))
        self.accept()

    def _end(self, code: int, for_cursor: dict[str, object], message: str | None = None) -> NoReturn:
        self._lock.acquire()
        if message is not None:
            say(message)
        if self.host is CURSOR:  # Cursor takes silence for a failure.
            with suppress(OSError):
                os.write(1, json.dumps(for_cursor).encode() + b"\n")
        os._exit(code)
