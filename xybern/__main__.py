"""The `xybern` command starts here."""

import sys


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
    from xybern.bridges.coding_agents import hook
    from xybern.bridges.coding_agents.hosts import HOSTS

    if host in HOSTS:
        hook.run(host, *deadline, home=home)


if __name__ == "__main__":
    main()
