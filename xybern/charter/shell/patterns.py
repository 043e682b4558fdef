"""This module compares a command with a pattern from a Charter, such as `git push --force`."""

import re
from functools import lru_cache

from msgspec import Struct

from xybern.charter.logic import Truth, every, some
from xybern.charter.shell import programs
from xybern.charter.shell.model import Command, Line, Option, Positional
from xybern.charter.shell.words import BELOW, MANY, NAME, STAR, is_computed, is_literal, may_be, may_be_option

_ANY_WORDS = STAR  # This is so only where it stands alone, as an operand.
_HARMLESS_OPTIONS = {"git": ("-P", "--no-optional-locks"), "npm": ("-s",), "uv": ("-q",), "python": ("-u", "-B")}
_HARMLESS_VARIABLES = frozenset(
    {
        "CI",
        "NO_COLOR",
        "FORCE_COLOR",
        "CLICOLOR",
        "CLICOLOR_FORCE",
        "TERM",
        "COLUMNS",
        "LINES",
        "TZ",
        "LANG",
        "LANGUAGE",
    }
    | {
        "DEBUG",
        "VERBOSE",
        "NODE_ENV",
        "RUST_BACKTRACE",
        "RUST_LOG",
        "CARGO_TERM_COLOR",
        "CGO_ENABLED",
        "GOOS",
        "GOARCH",
    }
    | {"PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "PYTHONHASHSEED", "PYTHONIOENCODING", "PYTHONUTF8"}
    | {"GIT_TERMINAL_PROMPT", "DEBIAN_FRONTEND", "IFS"}
)


class Pattern(Struct, frozen=True):
    command: Command
    variables: dict[str, str]
    absent: list[Command]  # Each is the pattern with one more word, which the command must not have.
    is_exact: bool


def is_valid(typed: str) -> bool:
    return set(typed.removesuffix(" $")).isdisjoint(";&|<>$`\"'\n")


def spelled_out(typed: str) -> list[str]:
    """Coding agents' own rules end in ` *` or `:*` to say that more may follow, which here is always so."""
    return [typed, typed[:-2]] if typed.endswith(":*") and typed[:-2].strip() else [typed.removesuffix(" *")]


def program_of(typed: str) -> str:
    """Returns the one program that the pattern can match, or nothing if there may be several."""
    first = typed.split()[0]
    return "" if "*" in first or "=" in first else programs.program_name(first)


@lru_cache(maxsize=4096)
def parse(typed: str) -> Pattern:
    is_exact = typed.endswith(" $")
    words = typed.removesuffix(" $").replace("*", STAR).split()
    variables = {}
    while words and (assignment := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", words[0])):
        variables[assignment[1]], words = assignment[2], words[1:]
    absent = [word[1:] for word in words[1:] if word.startswith("!") and word not in ("!", "!=")]
    words = [word for word in words if not (word.startswith("!") and word[1:] in absent)] or [STAR]
    return Pattern(programs.split(words), variables, [programs.split([*words, word]) for word in absent], is_exact)


def is_suspected(command: Command, pattern: Pattern, line: Line) -> Truth:
    """Says whether the command may be the pattern's, in any spelling."""
    wanted = pattern.command
    if not is_literal(command.program):
        return None
    if not may_be(wanted.program, command.program):
        return False
    variables = [*line.variables, *command.variables.items()]
    truths = [
        some(_fits(want, value) for name, value in variables if name == key) for key, want in pattern.variables.items()
    ]
    if command.words[1 : len(wanted.words)] != wanted.words[1:]:
        truths.append(_has_operands(command, wanted))
        # Nothing that follows a subcommand of git can be one of git's own options.
        is_settled = "own-options" in wanted.traits and any(each.role == "subcommand" for each in command.operands[:1])
        for option in wanted.options:
            truth = _has_option(command, option)
            truths.append(bool(truth) if is_settled and option.role is not None else truth)
    return every(
        [*truths, _has_no_more(command, pattern), *(_lacks(command, pattern, each) for each in pattern.absent), True]
    )


def is_permitted(command: Command, pattern: Pattern, line: Line) -> Truth:
    """Says whether the command is surely the pattern's, with nothing set that could change what it does."""
    wanted = pattern.command
    if command.words[0] != wanted.words[0] and _fits(wanted.words[0], command.words[0], strict=True) is not True:
        return False
    if command.words[: len(wanted.words)] != wanted.words and not _starts_alike(command, wanted):
        return False
    for more in pattern.absent:
        if _added(command, pattern, more) is not False:
            return False
    variables = [*line.variables, *command.variables.items()]
    is_plain = all(_is_harmless(*each, pattern, command) for each in variables)
    is_set = all(want == STAR or name in dict(variables) for name, want in pattern.variables.items())
    return _has_no_more(command, pattern) and ((is_plain and is_set) or None)


def _is_harmless(name: str, value: str, pattern: Pattern, command: Command) -> bool:
    if name in pattern.variables:
        return _fits(pattern.variables[name], value) is True
    if name in _HARMLESS_VARIABLES or name.startswith("LC_") or (name.endswith("PAGER") and value in ("", "cat")):
        return "/" not in value or name == "TZ"
    # By custom, programs read no variable in lower case, bar these.
    is_local = name.islower() and name != "path" and not name.endswith("_proxy") and not name.startswith("npm_")
    return is_local and name not in command.variables


def _fits(wanted: str, word: str, strict: bool = False) -> Truth:
    if strict and wanted != word and (".." in word.split("/") or may_be_option(word)):
        return False
    if may_be(wanted, word):
        return True
    if is_literal(word):
        return False
    if is_literal(wanted):
        return None if may_be(word, wanted) else False
    start, end = (re.split("[\0-\16]", word)[index] for index in (0, -1))
    first, last = wanted.split(STAR)[0], wanted.split(STAR)[-1]
    may_meet = (start.startswith(first) or first.startswith(start)) and (end.endswith(last) or last.endswith(end))
    return None if may_meet and is_computed(word) else False


def _has_operands(command: Command, wanted: Command) -> Truth:
    """The pattern's operands must lead, but for those that may be the values of options."""
    operands = command.operands
    places: dict[int, Truth] = {0: True}  # The next operand may be at any of these.
    for want in wanted.operands:
        if want.may_be_value and any(option.value and _fits(want.word, option.value) for option in command.options):
            continue
        is_free = want.word == _ANY_WORDS or want.may_be_value
        reached: dict[int, Truth] = {}
        carried: Truth = False
        for at in range(min(places, default=len(operands)), len(operands) + 1):
            carried = some([carried, places.get(at, False)])
            if want.word == _ANY_WORDS:
                reached[at] = carried
            elif at < len(operands) and carried is not False:
                if MANY in operands[at].word:
                    return None
                if (truth := every([carried, _fits(want.word, operands[at].word)])) is not False:
                    reached[at + 1] = truth
                carried = carried if is_free or _may_be_skipped(operands[at]) else False
        places = {at: truth for at, truth in reached.items() if truth is not False}
    return some(places.values())


def _may_be_skipped(operand: Positional) -> bool:
    may_be_empty = not operand.word.strip(f"{NAME}{BELOW}/") and not is_literal(operand.word)
    is_inner_option = operand.role == "command" and operand.word.startswith("-")
    return operand.may_be_value or may_be_option(operand.word) or may_be_empty or is_inner_option


def _has_option(command: Command, wanted: Option) -> Truth:
    truth = some(_is_option(option, wanted, command) for option in command.options)
    if truth or ("unknown" in command.traits and _is_bundled(command, wanted.name)):
        return True
    before_the_end = next((option.place for option in command.options if option.name == "--"), None)
    hides_one = any(may_be_option(operand.word) for operand in command.operands[:before_the_end])
    return None if hides_one or any(MANY in (option.value or "") for option in command.options) else truth


def _is_option(option: Option, wanted: Option, command: Command) -> Truth:
    others = (spelling for spelling, (name, _) in command.spellings.items() if name == option.name)
    named = some(_fits(wanted.name, name) for name in (option.name, *(others if STAR in wanted.name else ())))
    if named is False or wanted.value is None:
        return named
    value = option.value if option.value is not None else "".join(command.arguments[option.place : option.place + 1])
    return every([named, _fits(wanted.value.casefold(), value.casefold())])


def _is_bundled(command: Command, name: str) -> bool:
    letters = "".join(option.name[1:] for option in command.options if not option.name.startswith("--"))
    return not name.startswith("--") and len(name) <= 4 and set(name[1:]) <= set(letters)


def _has_no_more(command: Command, pattern: Pattern) -> bool:
    wanted = pattern.command
    if not pattern.is_exact:
        return True
    names = {option.name for option in wanted.options}.union(_HARMLESS_OPTIONS.get(wanted.program, ()))
    has_no_more_operands = len(command.operands) == len(wanted.operands) or _ANY_WORDS in wanted.arguments
    return has_no_more_operands and all(any(may_be(name, each.name) for name in names) for each in command.options)


def _added(command: Command, pattern: Pattern, more: Command) -> Truth:
    """Says whether the command may have the word that `more` adds to the pattern."""
    if options := more.options[len(pattern.command.options) :]:
        return every(_has_option(command, option) for option in options)
    return some(_fits(more.words[-1], word) for word in command.arguments)


def _lacks(command: Command, pattern: Pattern, more: Command) -> bool:
    """An option such as `--dry-run` excuses a command only if it is plainly there, and nothing takes it back."""
    if not (options := more.options[len(pattern.command.options) :]):
        return _added(command, pattern, more) is not True
    if any(option.role is None and option.name.startswith("--no-") for option in command.options):
        return True
    present = {option.name for option in command.options if option.value not in ("false", "none", "no", "0")}
    return any(option.name not in present for option in options)


def _starts_alike(command: Command, wanted: Command) -> bool:
    """The command may spell the pattern's options otherwise, but no option of its own may come among them."""
    is_open = _ANY_WORDS in wanted.arguments
    leading = wanted.arguments[: wanted.arguments.index(_ANY_WORDS)] if is_open else wanted.arguments
    if len(command.operands) < len(leading) or (is_open and _has_operands(command, wanted) is not True):
        return False
    if any(_fits(want, word, strict=True) is not True for want, word in zip(leading, command.arguments, strict=False)):
        return False
    missing = list(wanted.options)
    for option in command.options:
        if not missing and option.place >= len(leading):
            break
        is_free = is_open and option.place >= len(leading)
        same = next(
            (want for want in missing if _is_same(option, want) and (is_free or option.place == want.place)), None
        )
        if same:
            missing.remove(same)
        elif not is_free and option.name not in _HARMLESS_OPTIONS.get(wanted.program, ()):
            return False
    return not missing


def _is_same(option: Option, wanted: Option) -> bool:
    if wanted.value is None:
        return may_be(wanted.name, option.name) and (option.value is None or wanted.role is not None)
    return may_be(wanted.name, option.name) and _fits(wanted.value, option.value or "", strict=True) is True
