"""An enforcing run that decided nothing ends with a warning, since it may look governed and not be.

The command's process makes a file, and the first decision in any of the run's processes removes it.
"""

import atexit
import os
from contextlib import suppress

from xybern.config.home import writable_folder
from xybern.decision import Decision
from xybern.gate import listeners
from xybern.model.names import random_id
from xybern.util.text import warn

_VARIABLE = "XYBERN_RUN_UNDECIDED"
_WARNING = "This run enforced, but decided nothing. If it used tools, they were not governed. Run `xybern doctor`."


def name_run() -> None:
    """The command's process calls this before the variables for its children are fixed."""
    os.environ[_VARIABLE] = random_id("undecided")


def watch(home: str, warns: bool) -> None:
    """Every process of the run calls this."""

    def note(_: Decision) -> None:
        with suppress(OSError, ValueError):  # Another thread or process was first.
            listeners.listeners.remove(note)
            os.remove(path)

    with suppress(OSError, KeyError):
        path = os.path.join(writable_folder(home), os.path.basename(os.environ[_VARIABLE]))
        if warns:
            open(path, "x").close()
            atexit.register(_warn_if_undecided, path, os.getpid())
        listeners.listeners.append(note)


def _warn_if_undecided(path: str, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            os.remove(path)
            warn(_WARNING)
