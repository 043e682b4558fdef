"""The entries of an allow-list that would let one shell line through."""

import re

from xybern.charter.shell import paths, patterns
from xybern.charter.shell.model import Command, Line
from xybern.charter.shell.reading import read
from xybern.charter.shell.words import is_literal
from xybern.learning import entries
from xybern.learning.entries import Entries, Entry

# These only look at files, so having used one stands for all. The draft says which files they may look at.
LOOKING = ("cat", "git diff", "git log", "git show", "git status", "grep", "head", "ls", "pwd", "tail", "wc")

_WORD = re.compile(r"[\w./+:@-]{1,60}")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]{1,20}")
_TAKES_OPERANDS = re.compile(r"echo|mypy|printf|pytest|which")
_HAS_GROUPS = re.compile(r"aws|az|gcloud|gh|glab|(?:docker|podman) \w+e|git (?:remote|stash|worktree)|uv pip")
# A command is listed without these options, unless it has been seen with one.
_DRASTIC = {
    "git branch": "!-D !--force",
    "git checkout": "!--force !-- !.",
    "git clean": "!--force",
    "git push": "!--force !--force-with-lease !--delete !--mirror !+* !:*",
    "git reset": "!--hard",
    "rm": "!-r",
}
_FILE_TESTS = {"read": "reads", "write": "writes", "delete": "writes", "make": "writes"}


def of_line(text: str) -> Entries:
    """Give its commands, and the folders that it reads and writes. Give none if no short list would permit it."""
    line = read(text)
    if line.is_doubtful or line.is_unreadable:
        return ()
    certain = [command for command in line.commands if not command.is_guess]
    found: list[Entry] = []
    for command in [command for command in certain if not command.is_inert] or certain:
        pattern = _pattern(command, line)
        if pattern is None:
            return ()
        found.append(("command", pattern))
    for use in line.files:
        path, test = paths.plain(use.path), _FILE_TESTS.get(use.use, "reads")
        folders = [(test, folder) for kind, folder in entries.of_path(_start(path)) if kind == "under"]
        if paths.may_climb(path) or not folders or not path[:1].isprintable():
            return ()
        found += folders
    return tuple(dict.fromkeys(found)) if certain else ()


def _start(path: str) -> str:
    """Give the part of a path before its first wildcard."""
    parts = path.split("/")
    at = next((at for at, part in enumerate(parts) if not is_literal(part)), None)
    return path if at is None else "/".join([*parts[:at], "any.file"])


def _pattern(command: Command, line: Line) -> str | None:
    words = _leading_words(command, line)
    if command.is_doubtful or not words or not all(_is_plain(word) for word in words):
        return None
    settings = [f"{name}={value}" for name, value in command.variables.items() if _is_plain(value)]
    plain = " ".join(words)
    for pattern in (f"{plain} {_DRASTIC.get(plain, '')}".strip(), plain, " ".join([*settings, plain])):
        if patterns.is_valid(pattern) and patterns.is_permitted(command, patterns.parse(pattern), line):
            return pattern
    return None


def _is_plain(word: str) -> bool:
    return _WORD.fullmatch(word) is not None and bool(entries.of_value(word))


def _leading_words(command: Command, line: Line) -> list[str]:
    """A program that runs whatever it is given is listed only together with what it was given."""
    words, traits = command.words, command.traits
    if command.rest:
        inner = next((other for other in line.commands if other.words == command.rest), None)
        more = _leading_words(inner, line) if inner else []
        return words[: len(words) - len(command.rest)] + more if more else []
    if words[1:2] == ["-m"]:
        return words[:3]
    if not traits.isdisjoint({"shell", "interpreter"}) or command.program in (".", "source"):
        return words[:2] if words[1:] and (words[1] == "--version" or not words[1].startswith("-")) else []
    has_subcommands = "subcommands" in traits or "unknown" in traits or command.program == "git"
    if not has_subcommands or _TAKES_OPERANDS.fullmatch(command.program):
        return words[:1]
    leading = words[:1]
    for word in command.arguments[:2]:
        if _SUBCOMMAND.fullmatch(word) and (not leading[1:] or _has_groups(leading)):
            leading.append(word)
        else:
            break
    if leading[1:] and command.operands and any(option.place == 0 for option in command.options):
        return words[: words.index(leading[1]) + len(leading) - 1]
    return leading


def _has_groups(leading: list[str]) -> bool:
    return any(map(_HAS_GROUPS.fullmatch, (leading[0], " ".join(leading))))
