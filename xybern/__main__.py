"""The `xybern` command starts here."""

import sys


def main() -> None:
    """A hook runs before each tool call of a coding agent, and has no time to load the rest of the command line."""
    match sys.argv[1:]:
        case ["hook", host]:
            _answer(host)
        case ["hook", host, "--deadline", seconds] if seconds.isdecimal() and 0 < float(seconds) < 1e6:
            _answer(host, float(seconds))
    from xybern import cli

    cli.main()


def _answer(host: str, *deadline: float) -> None:
    """Answer a hook, and return only if there is no such host."""
    from xybern.bridges.coding_agents import hook
    from xybern.bridges.coding_agents.hosts import HOSTS

    if host in HOSTS:
        hook.run(host, *deadline)


if __name__ == "__main__":
    main()
