"""Refusing calls that would approve themselves or change the rules. It stops plain attempts, and is no sandbox."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

from xybern.gate import wildcards
from xybern.model.match import BuiltIn, Match

_CHANGING = (
    r"approvals\s+(?:approve|reject)|charter\s+(?:apply|rollback|init)|keys\s+(?:create|revoke)|hook"
    r"|people\s+(?:add|invite|remove)|edge\s+(?:allow|forbid)"
    r"|ledger\s+(?:erase|retain|rotate)|backup|enforce|kill|revoke|restore|login|logout|serve|run"
)
_PROGRAM = r"(?<![\w-])(?:-m)?xybern(?:\.exe|\.cli|\.__main__)?"
_COMMAND = rf"(?i){_PROGRAM}(?:\s+-[\w=-]*+){{0,8}}\s+(?:{_CHANGING})(?![\w-])"
_LOWER_CASE = bytes(range(256)).lower()
_SEPARATOR = os.sep.encode()
_STAR, _QUERY = b"*?"  # `in` finds a number sooner than it does bytes
_IGNORED = b"\"'\\[]{}"  # quotes and groups, which may stand in the middle of a name
_QUERY_IN_WORD = re.compile(rb"\?[\w.?/]++(?!=)").search  # and not at the end of a question, or in a URL
_PATTERN = re.compile(rb'\?|\{[^"}]|[^:,[]\[').search  # as opposed to JSON's own braces and brackets
_LONGEST_LINE = 16_384  # in which wildcards are looked for
_FOLDER_ARGUMENTS = {"cwd", "workdir", "working_directory", "directory"}
_LONGEST_PATH = 1024
_MOST_PATHS = 256  # resolved in one call
_QUOTING = str.maketrans("", "", "\"'\\")

_RUNS_OUR_COMMAND = Match("block", BuiltIn.SELF_PROTECTION, "Agents may not approve calls or change Xybern's rules")
_NAMES_OUR_FILES = Match("block", BuiltIn.SELF_PROTECTION, "Agents may not touch Xybern's own files or the Charter")


class _Folder(str):
    """An argument that says where the command runs."""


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
        names = (name for name in self._names if name == "xybern" or "xybern" not in name)
        clues = (os.fsencode(name).translate(None, _IGNORED) for name in names)
        self._clues = [(os.path.splitext(clue)[0], clue) for clue in clues]
        self._wildcards = wildcards.Wildcards(self._paths, self._folders)

    def check(self, arguments: dict[str, Any], encoded: bytes) -> Match | None:
        """Most calls hold none of our names and no path, and are not looked at."""
        if self._may_name_ours(encoded):
            return self._check_mentions(list(_texts(arguments))) or self._check_paths(arguments)
        return self._check_paths(arguments) if _SEPARATOR in encoded else None

    def _may_name_ours(self, encoded: bytes) -> bool:
        """It holds one of our names, or is short enough for a command and holds a pattern."""
        plain = encoded.translate(_LOWER_CASE, _IGNORED)
        for stem, name in self._clues:
            if plain.find(stem) >= 0 and (name in plain or (len(plain) < _LONGEST_LINE and _PATTERN(encoded))):
                return True
        return len(plain) < _LONGEST_LINE and (_STAR in plain or (_QUERY in plain and bool(_QUERY_IN_WORD(plain))))

    def _check_mentions(self, texts: list[str]) -> Match | None:
        line = " ".join(texts).replace("\\\n", " ")
        if self._is_matched(line, next((text for text in texts if isinstance(text, _Folder)), "")):
            return _NAMES_OUR_FILES
        if not any(map(line.translate(_QUOTING).lower().__contains__, self._names)):
            return None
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

    def _is_matched(self, line: str, folder: str) -> bool:
        if len(line) >= _LONGEST_LINE or "\0" in line:
            return False
        folder = os.path.join(*self.working_folders[1:][-1:], os.path.expanduser(folder))
        return self._wildcards.reach(line.translate(_QUOTING), folder)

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
        for key, item in value.items():
            if "." in key or "/" in key:  # {"charter.yaml": "new content"}
                yield key
            yield from _texts(_Folder(item) if key in _FOLDER_ARGUMENTS and isinstance(item, str) else item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
