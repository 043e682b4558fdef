"""Python imports this at start-up under `xybern run`. It may find itself in any interpreter, with or without Xybern."""

import os
import sys


def _stop(message: str) -> None:
    # An exception here would only be printed, and the program would go on ungoverned.
    sys.stderr.write("xybern: " + message + "\n")
    sys.stderr.flush()
    os._exit(2)


class _StopAtFrameworks:
    """A child interpreter without Xybern may run a plain script, but no agent framework while we enforce."""

    def __init__(self, packages: "list[str]") -> None:
        self._packages = packages

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._packages:
            _stop(sys.executable + " would use " + name + " ungoverned, because Xybern is not installed for it")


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
        from xybern.launch.startup import start
    except Exception as error:
        if is_command:
            _stop("cannot attach to " + sys.executable + " (" + str(error) + "). Install Xybern in its environment.")
        if enforced:
            sys.meta_path.insert(0, _StopAtFrameworks(enforced.split(",")))
        return
    try:
        start(is_command)
    except Exception as error:
        if is_command or enforced:
            _stop(str(error))
        sys.stderr.write("xybern  warning: this child process is not observed: " + str(error) + "\n")


try:
    _load_next_sitecustomize()
finally:
    _attach()
