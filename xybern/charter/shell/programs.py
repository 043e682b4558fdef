"""This module splits a command's words into options and operands, as its program would. programs.txt is the table."""

import os
import re
from functools import cache

from msgspec import Struct

from xybern.charter.shell.model import Command, Option, Positional
from xybern.charter.shell.words import STAR, is_literal


class Program(Struct, frozen=True):
    key: str = ""  # This is its name in the table, with any subcommands.
    options: dict[str, tuple[str, str]] = {}  # Each spelling gives the option's first spelling and its value's role.
    roles: tuple[str, ...] = ("given",)  # The operands take these in turn, and the last one repeats.
    traits: frozenset[str] = frozenset()


_UNKNOWN = Program(traits=frozenset({"unknown"}))


def program_name(word: str) -> str:
    """Returns what a word may name, wherever it is kept, in whichever version, and however case is treated."""
    name = word.rpartition("/")[2].casefold().removesuffix(".exe")
    name = (name.partition("@")[0] or name).replace(" ", "_")  # In the table, a space comes before a subcommand.
    return bare if (bare := name.rstrip("0123456789.")) in ("python", "pip", "pypy", "ruby", "perl", "php") else name


def is_known(word: str) -> bool:
    return word.rpartition("/")[2] in _table() or program_name(word) in ("python", "pip")


def split(words: list[str]) -> Command:
    command = Command(words, program_name(words[0]))
    program = _program(command.program) or _UNKNOWN
    at, taken, options_ended, after_unknown = 1, 0, False, False
    while at < len(words):
        word = words[at]
        at += 1
        if word == "--" and not options_ended:
            options_ended, after_unknown = True, False
            command.options.append(Option("--", None, "", len(command.operands)))
        elif not options_ended and _is_option(word, program, at):
            following = words[at] if at < len(words) else None
            options, takes_next = _options(word, following, program, len(command.operands))
            command.options += options
            at += takes_next
            after_unknown = options[-1].role is None and not (word.startswith("--") and "=" in word)
            if options[-1].role in ("module", "code"):  # It takes the place of a script.
                options_ended, taken = "-m" in program.options, 1
        elif not taken and (subcommand := _subcommand(program, word, after_unknown)):
            program, after_unknown = subcommand, False
            command.operands.append(Positional(word, "subcommand"))
        else:
            role = program.roles[min(taken, len(program.roles) - 1)]
            if role in ("command", "words"):
                command.rest = words[at - 1 :]
                command.operands += [Positional(word, role) for word in command.rest]
                break
            command.operands.append(Positional(word, role, after_unknown))
            options_ended |= role == "script"
            taken += not (after_unknown and "subcommands" in program.traits)
            after_unknown = False
    command.traits, command.spellings = program.traits, program.options
    if program.key == "git checkout" and not command.has("--", "-b", "-B") and _names_files(command.arguments[1:]):
        command.options.append(Option("--", None, "", len(command.operands)))
    return command


def _names_files(operands: list[str]) -> bool:
    """Git takes `checkout app.py` for `checkout -- app.py`, which throws changes away."""
    return len(operands) > 1 or any(
        re.search(rf"(?:^\.|^(?:src|lib|tests)(?:/|$)|/$|\.[a-wyzA-Z][a-zA-Z]*$|{STAR})", word) for word in operands
    )


def _is_option(word: str, program: Program, at: int) -> bool:
    if word in ("", "-", "+"):
        return False
    if word.startswith("-"):
        return "no-options" not in program.traits
    return (word.startswith("+") and ("shell" in program.traits or program.key == "cargo")) or (
        at == 2 and "dashless" in program.traits
    )


def _options(word: str, following: str | None, program: Program, place: int) -> tuple[list[Option], bool]:
    """Returns the options in one word, and whether the last one takes the next word for its value."""
    spelling, equals, value = word.partition("=")
    if word.startswith("--") or spelling in program.options or program.traits & {"long", "unknown"}:
        name, role = _option(spelling, program)
        if equals:
            return [Option(name, value, role, place)], False
        takes_next = role is not None and role != "" and not role.endswith("?")
        return [Option(name, following if takes_next else None, role, place)], takes_next
    options = []
    letters = word[word[0] in "-+" :]
    for at, letter in enumerate(letters, start=1):
        name, role = program.options.get("-" + letter, ("-" + letter, None))
        if role:
            is_joined = word[0] in "-+" and "shell" not in program.traits and (letters[at:] or role.endswith("?"))
            options.append(Option(name, letters[at:] if is_joined else following, role, place))
            if is_joined:
                return options, False
        else:
            options.append(Option(name, None, role, place))
    return options, any(option.role for option in options)


def _option(spelling: str, program: Program) -> tuple[str, str | None]:
    if "long" in program.traits and spelling.startswith("--"):
        spelling = spelling[1:]
    if spelling in program.options:
        return program.options[spelling]
    if "abbreviates" in program.traits and len(spelling) > 2:
        meant = {option for whole, option in program.options.items() if whole.startswith(spelling)}
        if len(meant) == 1:
            return meant.pop()
    return spelling, None


def _subcommand(program: Program, word: str, may_be_value: bool) -> Program | None:
    if not program.key or not is_literal(word):
        return None
    if (key := f"{program.key} {word}") in _table():
        return _program(key)
    if "own-options" in program.traits and not may_be_value:
        return _program(f"{program.key} *")
    return None


def _program(key: str) -> Program | None:
    return _compiled(key) if key in _table() else None


@cache
def _compiled(key: str) -> Program:
    parent = _program(key.rpartition(" ")[0]) or _UNKNOWN
    options = {} if "own-options" in parent.traits else dict(parent.options)
    roles, traits = [], set(parent.traits & {"long", "abbreviates"})
    for token in _table()[key].split():
        if token.startswith("-"):
            spellings, _, role = token.partition("=")
            options |= dict.fromkeys(spellings.split(","), (spellings.partition(",")[0], role))
        elif token.startswith("+"):
            traits.add(token[1:])
        else:
            roles.append(token)
    return Program(key, options, tuple(roles) or ("text",), frozenset(traits))


@cache
def _table() -> dict[str, str]:
    with open(os.path.join(os.path.dirname(__file__), "programs.txt"), encoding="utf-8") as file:
        rows = file.read().replace("\n    ", " ").splitlines()
    table: dict[str, str] = {}
    for row in rows:
        if row and not row.startswith("#"):
            names, _, description = re.split("(: |:$)", row, maxsplit=1)
            table |= dict.fromkeys(names.split(", "), description)
    return table
