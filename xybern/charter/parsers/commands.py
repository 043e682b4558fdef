"""Every command that a shell line runs, those behind `env`, `xargs`, `sh -c` and the like included."""

import re
import time
from functools import lru_cache

from msgspec import Struct

from xybern.charter.parsers.bash import Word, read_line

_CPU_SECONDS = 1.0
_MAX_LAYERS = 16
_MAX_GUESSES = 200
_SHORT = 100  # characters


class Command(Struct):
    words: list[Word]
    doubtful: bool = False  # it may not be, or only do, what its words say
    inner: "tuple[Command, ...]" = ()  # what it runs in turn
    inner_at: int | None = None  # the word at which that starts
    transparent: bool = False  # it does nothing but run them
    guesses: "tuple[Command, ...]" = ()  # what it may run, where its options are not known to us


class _Wrapper(Struct, frozen=True):
    flags: str = ""  # an expression for options that stand alone
    valued: str = ""  # and for those that take a value
    operands: int = 0  # before the command
    transparent: bool = True


UNKNOWN = Command([None])

_WRAPPERS = {
    "builtin": _Wrapper(),
    "busybox": _Wrapper(),
    "command": _Wrapper("-p"),
    "doas": _Wrapper("-n", "-u", transparent=False),
    "env": _Wrapper("-[iv0]*|--ignore-environment", "-[uC]|--unset|--chdir"),
    "exec": _Wrapper("-[cl]+"),
    "ionice": _Wrapper("-t", "-[cn]|--class|--classdata"),
    "nice": _Wrapper(r"-\d+", "-n|--adjustment"),
    "nohup": _Wrapper(),
    "setsid": _Wrapper("-[cfw]+|--fork|--wait"),
    "stdbuf": _Wrapper("", "-[ioe]|--input|--output|--error"),
    "sudo": _Wrapper("-[AbEHknPS]+|--preserve-env|--non-interactive", "-[ugpCDT]|--user|--group", transparent=False),
    "time": _Wrapper("-[pv]|--portability|--verbose", "-f|--format"),
    "timeout": _Wrapper("-v|--verbose|--foreground|--preserve-status", "-[ks]|--kill-after|--signal", operands=1),
    "watch": _Wrapper("-[bcdegtp]+", "-n|--interval"),
    "xargs": _Wrapper("-[0rtx]+|--null|--no-run-if-empty|--verbose", "-[adEILnPs]|--max-args|--max-procs|--delimiter"),
}
_SHELL = _Wrapper(r"[-+][cefluvxn]+|--login|--norc|--noprofile|--posix", r"[-+][ceux]*o")
_FOREIGN_SHELLS = frozenset({"fish", "csh", "tcsh"})  # bash's grammar only approximates theirs
_SHELLS = _FOREIGN_SHELLS | {"sh", "bash", "dash", "ash", "zsh", "ksh"}
_LAUNCHERS = re.compile(
    r"(?:alias|caffeinate|chroot|chrt|fakeroot|flock|hash|ltrace|npx|nsenter|parallel|pkexec|prlimit|runuser|script"
    r"|setpriv|sg|ssh|strace|su|systemd-run|taskset|toybox|trap|unbuffer|unshare|uvx|valgrind|xvfb-run"
    r"|(?:uv|poetry|pipenv|pdm|conda) run|(?:bundle|npm|pnpm|docker|kubectl) exec)(?: .*)?"
)
# As a program's name, one of these means that the grammar missed a compound command.
_KEYWORDS = re.compile(r"[!{}]|\[\[|case|coproc|do|done|elif|else|esac|fi|for|function|if|select|then|until|while")
_TAKE_VARIABLES = frozenset({"[", "test", "let", "mapfile", "printf", "read", "readarray", "wait", "unset", "declare"})
_FIND_RUNS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})


def commands(text: str) -> tuple[Command, ...]:
    return (_of_short_line if len(text) <= _SHORT else _of_long_line)(text)


def _parse(text: str) -> tuple[Command, ...]:
    return _Unwrapper().line(text, False, 0)


# Several rules often ask about the same line, and agents run the same short ones again and again.
_of_short_line, _of_long_line = lru_cache(maxsize=256)(_parse), lru_cache(maxsize=4)(_parse)


def program(word: str) -> str:
    """What a word may name, wherever it is kept and however the file system treats case."""
    return word.rpartition("/")[2].casefold().removesuffix(".exe")


class _Unwrapper:
    def __init__(self) -> None:
        self._deadline = time.thread_time() + _CPU_SECONDS

    def line(self, text: Word, doubtful: bool, layer: int) -> tuple[Command, ...]:
        if text is None:
            return (UNKNOWN,)
        line = read_line(text, self._deadline)
        found = [self._command(words, doubtful or line.altered, layer) for words in line.commands if words]
        if line.incomplete:
            found.append(UNKNOWN)
        return tuple(found) if found or not line.altered else (Command([""]),)

    def _command(self, words: list[Word], doubtful: bool, layer: int) -> Command:
        first = words[0]
        if first is None or layer > _MAX_LAYERS or _KEYWORDS.fullmatch(first):
            return UNKNOWN
        name, command = program(first), Command(words, doubtful)
        doubtful |= name != first
        layer += 1
        if name in _WRAPPERS:
            self._unwrap(command, name, doubtful, layer)
        elif name in _SHELLS:
            self._shell(command, doubtful or name in _FOREIGN_SHELLS, layer)
        elif name == "eval":
            command.inner, command.transparent = self.line(_joined(words[1:]), doubtful, layer), True
        elif name == "find":
            command.inner = tuple(self._command(run, doubtful, layer) for run in _run_by_find(words) if run)
            command.doubtful |= None in words
        elif name in ("source", ".") and not _is_file(words[1:2]):
            command.inner = (UNKNOWN,)
        elif name in _TAKE_VARIABLES:  # bash runs what is in the subscript of a variable's name
            command.inner = (
                (UNKNOWN,) if any(word and re.match(r"[^\[]*+\[.*(?:`|\$\()", word) for word in words) else ()
            )
            command.doubtful |= name == "printf" and (words[1:2] == [None] or "-v" in str(words[1:2]))
        elif _LAUNCHERS.fullmatch(" ".join([name, *map(str, words[1:2])])):
            command.guesses = self._guesses(words[1:], layer)
        return command

    def _unwrap(self, command: Command, name: str, doubtful: bool, layer: int) -> None:
        words, wrapper = command.words, _WRAPPERS[name]
        if name == "command" and words[1:2] in (["-v"], ["-V"]):
            return
        start = _after_options(words, wrapper)
        if start is None:
            command.inner = (UNKNOWN,)
            return
        while start < len(words) and "=" in (words[start] or ""):
            start, doubtful = start + 1, True
        inner = _with_input(words[:start], words[start:]) if name == "xargs" else words[start:]
        if inner:
            doubtful |= not wrapper.transparent
            is_line = name == "watch"
            command.inner = (
                self.line(_joined(inner), doubtful, layer) if is_line else (self._command(inner, doubtful, layer),)
            )
            command.inner_at, command.transparent = None if is_line else start, wrapper.transparent

    def _shell(self, command: Command, doubtful: bool, layer: int) -> None:
        words = command.words
        start = _after_options(words, _SHELL)
        if start and start < len(words) and any(re.fullmatch(r"[-+][^c-]*+c.*", word or "") for word in words[1:start]):
            command.inner, command.transparent = self.line(words[start], doubtful, layer), True
        elif words[1:] != ["--version"] and not (start and _is_file(words[start : start + 1])):
            command.inner = (UNKNOWN,)  # it runs its input

    def _guesses(self, words: list[Word], layer: int) -> tuple[Command, ...]:
        if len(words) > _MAX_GUESSES:
            return (UNKNOWN,)
        found = []
        for start, word in enumerate(words):
            found.append(Command(words[start:], doubtful=True))
            if word and re.search(r"[\s;&|=`(]", word):
                found += self.line(re.sub(r"^[\w-]+=", "", word), True, layer)
        return tuple(found)


def _after_options(words: list[Word], wrapper: _Wrapper) -> int | None:
    """Where the wrapped command starts, or None if an option is not one that we know."""
    at = 1
    while at < len(words) and (word := words[at]) and word.startswith(("-", "+")):
        at += 1
        if word == "--":
            break
        if re.fullmatch(wrapper.valued, word):
            at += 1
        elif not re.fullmatch(wrapper.flags, word) and not _has_its_value(word, wrapper):
            return None
    at += wrapper.operands
    return None if None in words[:at] else at


def _has_its_value(word: str, wrapper: _Wrapper) -> bool:
    option = word.partition("=")[0] if word.startswith("--") else word[:2]
    return wrapper is not _SHELL and re.fullmatch(wrapper.valued, option) is not None


def _with_input(options: list[Word], words: list[Word]) -> list[Word]:
    """The words that `xargs` runs: its input goes at the end, or wherever the mark of `-I` is."""
    following = [*options[1:], ""]
    marks = [
        word[2:] or after or "" for word, after in zip(options, following, strict=True) if word and word[:2] == "-I"
    ]
    return [*_filled(words or ["echo"], marks), None] if len(marks) < 2 else [None]


def _filled(words: list[Word], marks: list[str]) -> list[Word]:
    return [None if word is None or any(mark in word for mark in marks) else word for word in words]


def _run_by_find(words: list[Word]) -> list[list[Word]]:
    runs: list[list[Word]] = []
    running = False
    for word in words:
        if word in _FIND_RUNS:
            runs.append([])
            running = True
        elif running and (word == ";" or (word == "+" and runs[-1][-1:] == ["{}"])):
            running = False
        elif running:
            runs[-1].append(word)
    return [_filled(run, ["{}"]) for run in runs]


def _joined(words: list[Word]) -> Word:
    return None if None in words else " ".join(map(str, words[words[:1] == ["--"] :]))


def _is_file(words: list[Word]) -> bool:
    return bool(words and words[0] and not re.search(r"^-|(?:^|/)(?:dev|proc)/", words[0]))
