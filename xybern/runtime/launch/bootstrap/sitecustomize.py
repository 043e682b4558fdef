"""Python imports this at start-up under `xybern run`, and in the children of a process that enforces.

PYTHONPATH or `xybern.pth` puts it first, so it may find itself in any interpreter, with or without Xybern.
"""

import os
import sys


def _stop(message: str) -> None:
    # An exception here would only be printed, and the program would go on ungoverned.
    sys.stderr.write("xybern: " + message + "\n")
    sys.stderr.flush()
    os._exit(2)


class _StopAtFrameworks:
    """A child interpreter that cannot connect may run a plain script, but no agent framework while we enforce."""

    def __init__(self, packages: "list[str]", problem: str) -> None:
        self._packages = packages
        self._problem = problem

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._packages:
            _stop("This child process would use " + name + " ungoverned. " + self._problem)


def _load_next_sitecustomize() -> None:
    """Only one module of this name is imported, so step aside for the environment's own."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


def _attach() -> None:
    is_command = os.environ.pop("XYBERN_RUN_COMMAND", None)
    enforced = os.environ.get("XYBERN_RUN_ENFORCED")
    try:
        from xybern.runtime.launch.startup import start

        start(is_command)
    except Exception as error:
        is_missing = isinstance(error, (ImportError, SyntaxError))
        problem = "Xybern cannot attach to " + sys.executable + ". Install it there." if is_missing else str(error)
        if is_command:
            _stop(problem)
        if enforced:
            sys.meta_path.insert(0, _StopAtFrameworks(enforced.split(","), problem))
        elif not is_missing:
            sys.stderr.write("xybern  warning: this child process is not observed: " + problem + "\n")


def _follow_parent() -> None:
    try:
        from xybern.runtime.inheritance import receive_from_environment
    except ImportError:
        return  # Another environment's program is no part of the one that called connect().
    receive_from_environment()


try:
    _load_next_sitecustomize()
finally:
    if os.environ.get("XYBERN_RUN"):
        _attach()
    else:
        _follow_parent()
