"""This module says how the shell's own commands change its variables."""

import re

from xybern.charter.shell.model import Command
from xybern.charter.shell.syntax import DECLARING, NotReadable
from xybern.charter.shell.words import ANY, MANY, common, is_literal

_HARMLESS_SETTINGS = frozenset({"errexit", "nounset", "pipefail", "xtrace", "verbose"})
_TAKE_NAMES = DECLARING | {"getopts", "let", "mapfile", "read", "readarray", "unset"}


def assigned(command: Command, given: list[str] | None) -> dict[str, tuple[str, ...]]:
    """Returns the variables that it sets, when it is `given` these words as input."""
    program, arguments = command.program, command.arguments
    if program == "shift" or (program == "set" and (arguments or command.has("--"))):
        return {"@": tuple(arguments) if program == "set" and MANY not in "".join(arguments) else (ANY,)}
    if program in DECLARING and command.has("-n") and program != "export":
        raise NotReadable  # From here on, an assignment may set any other variable.
    if program == "read" and len(arguments) == 1 and given and not any(map(is_literal, given)):
        return {arguments[0]: (common(given),)}
    words = command.values("-v") if program == "printf" else []
    if program in _TAKE_NAMES:
        words = [word for word in arguments if "=" in word or program not in ("export", "readonly")]
        words += command.values("-a") if program == "read" else []
    return {
        name: (ANY,) for word in words for name in re.findall(r"[A-Za-z_]\w*", word)[: 9 if program == "let" else 1]
    }


def is_inert(command: Command) -> bool:
    """Says whether it can pass without permission. The variables that it sets are judged with the other commands."""
    if command.program == "set":
        settings = (
            option.value in _HARMLESS_SETTINGS or option.name in ("-e", "-u", "-x", "-v") for option in command.options
        )
        return all(settings) and not command.operands
    if command.program == "export":
        return not command.words[1:]
    return "inert" in command.traits and all(option.role != "write" for option in command.options)
