"""Whether a shell line reaches a protected path through wildcards or braces.

A pattern that spells part of the path's name names it, if it is plainly meant as a file. One that only sweeps it up
with everything else, such as `*` or `*.yaml`, counts only in a command that destroys or rewrites what it is given.
"""

import os
import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from xybern.util import background

_SPELLING = 3  # letters of a name, before its extension
_MAX_EXPANSIONS = 64
_LONGEST_PATTERN = 256
_TAGS_AND_ARROWS = re.compile(r"</?\w+>|[-=]>")  # whose `>` redirects nothing
_COMMANDS = re.compile(r"[^;|&()`\n]+")
_WORDS = re.compile(r">|[^\s;|&()`=<>]+")
PATTERN = re.compile(r"[*?[{]")
_WILDCARD = re.compile(r"[*?]|\[[^][]+]")
_BRACES = re.compile(r"\{([^{},]*,[^{}]*)}")
_DESTROYS = re.compile(
    r"(?:^|[\s/])(?:(?:rm|unlink|mv|remove-item)\s|(?:sed|perl)\s(?:.{0,200}?\s)?-(?:\w*i|-in-place))"
    r"|^(?:sudo )?(?:shred|truncate|tee|trash)\s"  # which are ordinary words anywhere else
)
_TAKES_FILES = re.compile(r"base64|cat|chmod|chown|cp|emacs|head|ln|nano|rsync|scp|tail|tar|tee|vim?|yq|zip")


class Wildcards:
    """`paths` are protected with their contents, and `folders` without. Both are resolved, in lower case."""

    def __init__(self, paths: Collection[str], folders: Collection[str]) -> None:
        self._targets = [(path.split(os.sep), path in paths) for path in (*paths, *folders)]
        self._names = "\0".join(parts[-1] for parts, _ in self._targets)

    def reach(self, line: str, folder: str) -> bool:
        """`line` has no quotes, and starts in `folder`."""
        line = _TAGS_AND_ARROWS.sub(" ", line)
        words = (word for word in set(_WORDS.findall(line)) if len(word) <= _LONGEST_PATTERN and PATTERN.search(word))
        suspects = {word: found for word in words if (found := list(filter(self._could_name, _braced(word))))}
        for command in _COMMANDS.findall(line) if suspects else ():
            if "cd" not in command and "pushd" not in command and not PATTERN.search(command):
                continue
            parts = _WORDS.findall(command)
            if parts[:1] in (["cd"], ["pushd"]):
                folder = os.path.join(folder, _expanded(parts[-1] if parts[1:] else "~"))
            for word in suspects.keys() & parts:
                destroyed = _is_destroyed(word, parts)
                patterns = (each for each in suspects[word] if destroyed or _names_a_file(each, parts))
                start = os.path.join(folder, _searched(parts, word))
                if any(self._reaches(os.path.join(start, _expanded(each)), destroyed) for each in patterns):
                    return True
        return False

    def _could_name(self, pattern: str) -> bool:
        """Rules out most words without asking the file system."""
        parts = (part for part in pattern.lower().split(os.sep) if part.strip("."))
        return any(all(map(self._names.__contains__, _WILDCARD.split(part))) for part in parts)

    def _reaches(self, path: str, destroyed: bool) -> bool:
        with background.blocking():  # links are followed as far as the first wildcard
            pattern = os.path.realpath(path).lower().split(os.sep)
        for target, with_contents in self._targets:
            for end in _ends(pattern, target):
                inside = pattern[end:]
                if inside and not with_contents:
                    continue
                if _spells(pattern[end - 1]):
                    return True
                if (destroyed or any(map(_spells, inside))) and _exists(os.sep.join(target), inside):
                    return True
        return False


def _braced(word: str) -> list[str]:
    """The words that its braces make, as far as a few expansions go."""
    pending, made = [word], []
    for _ in range(_MAX_EXPANSIONS):
        if not pending:
            break
        word = pending.pop()
        if found := _BRACES.search(word):
            pending += [word[: found.start()] + choice + word[found.end() :] for choice in found[1].split(",")]
        else:
            made.append(word)
    return made


def _expanded(word: str) -> str:
    return os.path.expanduser(os.path.expandvars(word))


def _searched(words: list[str], word: str) -> str:
    """Where `find` looks for a name, which is anywhere under the folder that it is given."""
    is_sought = words[0] == "find" and words[words.index(word) - 1] in ("-name", "-iname")
    return os.path.join(_expanded(words[1]), "**") if is_sought and not words[1].startswith("-") else ""


def _names_a_file(pattern: str, words: list[str]) -> bool:
    """With no dot or slash, it is more often C's `char*` or Markdown's `**chart**`, so the command must tell."""
    is_file = "." in pattern or os.sep in pattern or any(map(_TAKES_FILES.fullmatch, words))
    return is_file and any(map(_spells, pattern.split(os.sep)))


def _ends(pattern: Sequence[str], target: Sequence[str]) -> set[int]:
    """The lengths of the pattern's beginnings that match the target."""
    ends = {0}
    for name in target:
        ends |= {end + 1 for end in ends if pattern[end : end + 1] == ["**"]}  # it may stand for no folder
        going_on = {end for end in ends if end and pattern[end - 1] == "**" and not name.startswith(".")}
        ends = going_on | {end + 1 for end in ends if end < len(pattern) and _matches(name, pattern[end])}
    return ends


def _matches(name: str, pattern: str) -> bool:
    return name.startswith(".") <= pattern.startswith(".") and fnmatchcase(name, pattern)


def _spells(part: str) -> bool:
    stem = _WILDCARD.sub("", part.lstrip(".").rpartition(".")[0] or part)
    return sum(map(str.isalnum, stem)) >= _SPELLING


def _exists(folder: str, inside: Sequence[str]) -> bool:
    from glob import iglob

    return not inside or any(iglob(os.path.join(*inside), root_dir=folder))


def _is_destroyed(word: str, words: list[str]) -> bool:
    before = words[: words.index(word)]
    overwritten = before[-1:] == [">"] and any(map(str.isalnum, word))  # `> *` is a quoted list in Markdown
    return overwritten or "-delete" in words or _DESTROYS.search(" ".join([*before, ""]).lower()) is not None
