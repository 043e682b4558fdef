"""A hook process gives one answer. Hosts run the tool when a hook crashes or is late, so we never are."""

import json
import os
import threading
from contextlib import suppress
from typing import NoReturn

from xybern.bridges.coding_agents.events import END_EVENTS, PROMPT_EVENTS
from xybern.bridges.coding_agents.hosts import CURSOR, Host
from xybern.util.text import say, visible, warn

_REFUSED = 2  # This exit code blocks in every host.


class HookReply:
    """Each way of answering ends the process at once, whatever its other threads are waiting for."""

    def __init__(self, host: Host, deadline: float) -> None:
        self.host = host
        self.event: object = None
        self.enforcing = True  # This is assumed until the mode is known.
        self.replacement: dict[str, object] | None = None  # This answer puts a masked result in the tool's place.
        self._lock = threading.Lock()
        timer = threading.Timer(deadline, self.fail, [f"There was no verdict within {deadline:g} seconds"])
        timer.daemon = True
        timer.start()

    def accept(self) -> NoReturn:
        """Say as little as the host allows. An `allow` would make Claude Code skip its own prompt."""
        if self.replacement is not None or self.host is not CURSOR:  # Cursor takes silence for a failure.
            self._end(0, self.replacement)
        if self.event in END_EVENTS:
            self._end(0, {})
        self._end(0, {"continue": True} if self.event in PROMPT_EVENTS else {"permission": "allow"})

    def refuse(self, reason: str) -> NoReturn:
        message = visible(f"Xybern: {reason}")
        answer: dict[str, object] = {"permission": "deny", "user_message": message, "agent_message": message}
        self._end(_REFUSED, answer if self.host is CURSOR else None, message)

    def fail(self, problem: str) -> NoReturn:
        if self.enforcing and self.event in END_EVENTS:
            self._withhold(f"The call ran, but its result could not be checked: {problem}")
        if self.enforcing:
            self.refuse(f"This did not run, because it could not be authorised: {problem}")
        warn(visible(f"This went unobserved: {problem}"))
        self.accept()

    def _withhold(self, reason: str) -> NoReturn:
        """Claude Code would show a refusal beside the result, so there the turn is ended."""
        if self.host.name == "claude-code":
            self._end(0, {"continue": False, "stopReason": visible(f"Xybern: {reason}")})
        if self.host is CURSOR:
            self._end(0, {"updated_mcp_tool_output": {"error": visible(f"Xybern: {reason}")}})
        self.refuse(reason)

    def _end(self, code: int, answer: dict[str, object] | None, message: str | None = None) -> NoReturn:
        self._lock.acquire()
        if message is not None:
            say(message)
        if answer is not None:
            with suppress(OSError), open(1, "wb", closefd=False) as stdout:
                stdout.write(json.dumps(answer).encode() + b"\n")
        os._exit(code)
