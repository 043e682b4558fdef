"""The `xybern` command starts here."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def main() -> None:
    """A hook runs before each tool call of a coding agent, and has no time to load the rest of the command line."""
    match sys.argv[1:]:
        case ["hook", host]:
            _answer(host)
        case ["hook", host, "--deadline", seconds] if _is_deadline(seconds):
            _answer(host, float(seconds))
        case ["hook", host, "--deadline", seconds, "--home", home] if _is_deadline(seconds):
            _answer(host, float(seconds), home=home)
    from xybern import cli

    cli.main()


def _is_deadline(seconds: str) -> bool:
    return seconds.isdecimal() and 0 < float(seconds) < 1e6


def _answer(host: str, *deadline: float, home: str | None = None) -> None:
    """Answer a hook, and return only if there is no such host."""
    from xybern.bridges.coding_agents.hosts import HOSTS

    if host in HOSTS:
        gc.disable()  # Importing makes many objects and frees none, and little else happens.
        with _without("typing_extensions"):  # msgspec does without it, which saves a tenth of a hook's time.
            from xybern.bridges.coding_agents import hook
        hook.run(host, *deadline, home=home)


@contextmanager
def _without(module: str) -> Iterator[None]:
    sys.modules.setdefault(module, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if sys.modules[module] is None:
            del sys.modules[module]


if __name__ == "__main__":
    main()
