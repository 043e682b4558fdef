"""Refusing calls that would approve themselves or change the rules. It stops plain attempts, and is no sandbox."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

from xybern.model.match import BuiltIn, Match

_CHANGING = (
    r"approvals\s+(?:approve|reject)|charter\s+(?:apply|rollback|init)|keys\s+(?:create|revoke)|hook"
    r"|people\s+(?:add|invite|remove)|edge\s+(?:allow|forbid)"
    r"|ledger\s+(?:erase|retain|rotate)|backup|enforce|kill|revoke|restore|login|logout|serve|run"
)
_PROGRAM = r"(?<![\w-])(?:-m)?xybern(?:\.exe|\.cli|\.__main__)?"
_COMMAND = rf"(?i){_PROGRAM}(?:\s+-[\w=-]*+){{0,8}}\s+(?:{_CHANGING})(?![\w-])"
_LOWER_CASE = bytes(range(256)).lower()
_SEPARATOR = ord(os.sep)
_LONGEST_PATH = 1024
_MOST_PATHS = 256  # resolved in one call
_QUOTING = str.maketrans("", "", "\"'\\")

_RUNS_OUR_COMMAND = Match("block", BuiltIn.SELF_PROTECTION, "Agents may not approve calls or change Xybern's rules")
_NAMES_OUR_FILES = Match("block", BuiltIn.SELF_PROTECTION, "Agents may not touch Xybern's own files or the Charter")


class SelfProtection:
    def __init__(self, paths: Sequence[str]) -> None:
        self._paths: list[str] = []
        self._folders: set[str] = set()
        self._names = {"xybern"}
        self.working_folders = ["~"]  # where else a relative path may be meant from, as after a `cd`
        for path in paths:
            self.protect(path)

    def protect(self, path: str, contents: bool = True) -> None:
        """Add a file, or a folder with everything in it. Without `contents`, only the folder itself."""
        resolved = _comparable(path)
        (self._paths.append if contents else self._folders.add)(resolved)
        self._names |= {os.path.basename(spelling).lower() for spelling in (path, resolved)} - {""}
        self._find_name = re.compile(b"|".join(re.escape(os.fsencode(name)) for name in sorted(self._names))).search

    def check(self, arguments: dict[str, Any], encoded: bytes) -> Match | None:
        """Most calls hold none of our names and no path, and are not looked at."""
        if self._find_name(encoded.translate(_LOWER_CASE, b"\"'\\")):
            return self._check_mentions(list(_texts(arguments))) or self._check_paths(arguments)
        return self._check_paths(arguments) if _SEPARATOR in encoded else None

    def _check_mentions(self, texts: list[str]) -> Match | None:
        line = " ".join(texts).replace("\\\n", " ")
        commands = line
        if any(re.search(rf"(?i){_PROGRAM}$", text[-20:]) for text in texts):
            # The program may come after its own arguments: {"args": ["enforce", "off"], "command": "xybern"}.
            commands += "".join(f" xybern {first} {second}" for first, second in pairwise([*texts, ""]))
        if re.search(_COMMAND, commands.translate(_QUOTING)):
            return _RUNS_OUR_COMMAND
        words = re.split(r"[\s=;|&<>(),`]+", line.translate(_QUOTING) + " " + re.sub("[\"']", " ", line))
        named = {word for word in set(words) if any(name in word.lower() for name in self._names)}
        return _NAMES_OUR_FILES if any(map(self._is_ours, named)) else None

    def _check_paths(self, arguments: dict[str, Any]) -> Match | None:
        """An argument that is a path may hold spaces, or lead to ours through a link."""
        texts = (text for text in _texts(arguments) if len(text) < _LONGEST_PATH and os.sep in text)
        paths = (text for text in texts if "://" not in text and "\n" not in text and "\0" not in text)
        return _NAMES_OUR_FILES if any(map(self._is_inside, islice(paths, _MOST_PATHS))) else None

    def _is_ours(self, word: str) -> bool:
        if re.search(r"\$\{?XYBERN_(?:HOME|CHARTER)\b", word):
            return True
        if "\0" in word or len(word) > _LONGEST_PATH:
            return False
        path = os.path.expandvars(word.removeprefix("file://").removeprefix("sqlite:///").lstrip("@"))
        return any(self._is_inside(os.path.join(folder, path)) for folder in ("", *self.working_folders))

    def _is_inside(self, path: str) -> bool:
        resolved = _comparable(path)
        return resolved in self._folders or any(
            resolved == ours or resolved.startswith(ours + os.sep) for ours in self._paths
        )


def _comparable(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path)).lower()  # some file systems ignore case


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from (key for key in value if "." in key or "/" in key)  # {"charter.yaml": "new content"}
        for item in value.values():
            yield from _texts(item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
