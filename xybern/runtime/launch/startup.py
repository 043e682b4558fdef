"""This runs inside each interpreter that `xybern run` starts."""

import os
import sys
from types import TracebackType

from xybern import config
from xybern.adapters._core import catalog
from xybern.exceptions import PolicyBlocked, PolicyEscalated
from xybern.runtime import connection, inheritance, summary
from xybern.runtime.launch import ATTACHED, coverage, terminal
from xybern.util.text import say, visible

_MODEL_SDKS = ("openai", "anthropic", "google.genai", "litellm")
REFUSED = 3  # This is the exit code.


def start(role: str | None) -> None:
    """`role` is "probe", "quiet" or "announce" for the command itself, and None for its children."""
    if role == "probe":
        print(ATTACHED, flush=True)
        os._exit(0)
    if role == "announce":
        coverage.name_run()
    config.keep_launch_environment()
    inheritance.receive_from_environment()
    rules = connection.gate().policy
    os.environ.setdefault(config.PROGRAM_VARIABLE, config.program_name())
    if rules.known_mode == "enforce":
        os.environ[config.FRAMEWORKS_VARIABLE] = ",".join(
            [*(framework.package for framework in catalog.frameworks()), *_MODEL_SDKS]
        )
    coverage.watch(connection.gate().settings.home, warns=role == "announce" and rules.known_mode == "enforce")
    if role == "announce":
        summary.shown_at_launch = connection.describe()
        say(summary.shown_at_launch.summary())
    if role is not None:
        terminal.offer(lambda: connection.gate().settings)
    _exit_on_uncaught_refusals()


def _exit_on_uncaught_refusals() -> None:
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        refusal = PolicyBlocked.behind(error)
        if refusal is None or hasattr(sys, "ps1"):
            previous(kind, error, traceback)
            return
        say(visible(f"xybern: {refusal}"))
        if isinstance(refusal, PolicyEscalated):
            say(f"xybern: run `xybern approvals approve {refusal.escalation_id}`, then start the program again")
        sys.exit(REFUSED)

    sys.excepthook = hook
