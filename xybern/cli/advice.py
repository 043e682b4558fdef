"""This module says what to do next, after a mistyped command or an error that programs meet too."""

from collections.abc import Mapping

import click

from xybern.cli.printing import echo
from xybern.client.http.transport import Outage
from xybern.exceptions import XybernError
from xybern.model.access import Unauthenticated
from xybern.util.text import closest


def meant(word: str, commands: Mapping[str, click.Command | None]) -> str:
    """Find a command spelled much like `word`, or one that it names without its group, as `approve` does."""
    whole = {
        name: f"{group} {name}" for group, command in commands.items() for name in getattr(command, "commands", ())
    }
    whole |= {name: name for name in commands} | {"help": "--help", "version": "--version"}
    return f" Did you mean `xybern {whole[near]}`?" if (near := closest(word, whole)) else ""


def explain(error: XybernError, command: str | None) -> None:
    for line in f"Error: {error}".split("\n"):
        echo(line, err=True)
    if isinstance(error, Outage):
        way_out = "" if command == "login" else " `xybern logout` goes back to the embedded workspace."
        echo(f"Check the address, and that `xybern serve` is running there.{way_out}", err=True)
    elif isinstance(error, Unauthenticated):
        echo("`xybern login` gets a new key through a browser.", err=True)
