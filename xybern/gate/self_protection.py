"""Refusing calls that would approve themselves or change the rules. It stops plain attempts, and is no sandbox."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from xybern.gate import wildcards
from xybern.model.evaluation import BuiltIn, Evaluation
from xybern.util import background

_CHANGING = (
    r"approvals\s+(?:approve|reject|withdraw)|charter\s+(?:apply|rollback|init)|keys\s+(?:create|revoke)|hook"
    r"|people\s+(?:add|invite|remove)|edge\s+(?:allow|forbid)"
    r"|ledger\s+(?:erase|retain|rotate)|backup|enforce|kill|revoke|restore|login|logout|serve|run"
)
_PROGRAM = r"(?<![\w-])(?:-m)?xybern(?:\.exe|\.cli|\.__main__)?"
_COMMAND = rf"(?i){_PROGRAM}(?:\s+-[\w=-]*+){{0,8}}\s+(?:{_CHANGING})(?![\w-])"
_LOWER_CASE = bytes(range(256)).lower()
_SEPARATOR = ord(os.sep)
_IGNORED = b"\"'\\[]{}"  # quotes and groups, which may stand in the middle of a name
_WILDCARD_CLUES = (rb"\*", rb"\?[\w.?/]++(?!=)")  # not the end of a question, or a URL's query
_LONGEST_LINE = 16_384  # in which wildcards are looked for
_FOLDER_ARGUMENTS = {"cwd", "workdir", "working_directory", "directory"}
_PATH_ARGUMENT = re.compile(r"(?i)path|file|dir|folder|^(?:src|dst|dest)")
# Where these programs are given a plain word, it is a file. Anywhere else, "data" or "keys" is only a word.
_FILE_COMMAND = re.compile(r"(?<![\w-])(?:rm|rmdir|mv|cp|cd|ln|chmod|chown|tar|rsync|scp|shred|rmtree)[ (][^;&|\n]*")
_IN_A_HOME = (
    *("workspace.db", "workspace.db-wal", "workspace.db-shm", "settings.json", "credentials.json", "cli-key.json"),
    *("keys", "journal", "servers", "conversations"),
)
_LONGEST_PATH = 1024
_MAX_PATHS = 256  # resolved in one call

_RUNS_OUR_COMMAND = Evaluation(
    "block", BuiltIn.SELF_PROTECTION, "Agents may not approve calls or change Xybern's rules"
)
_NAMES_OUR_FILES = Evaluation(
    "block", BuiltIn.SELF_PROTECTION, "Agents may not touch Xybern's own files or the Charter"
)


class _Path(str):
    """An argument whose name says that it is a path."""


class _Folder(_Path):
    """An argument that says where the command runs."""


class SelfProtection:
    def __init__(self, home: str, charter: str | None) -> None:
        self._paths: list[str] = []
        self._folders: set[str] = set()
        self._names = {"xybern"}
        self.working_folders = ["~"]  # where else a relative path may be meant from, as after a `cd`
        self._protect_home(home)
        if charter is not None:
            self.protect(charter)

    def protect(self, path: str, contents: bool = True) -> None:
        """Add a file, or a folder with everything in it. Without `contents`, only the folder itself."""
        resolved = _comparable(path)
        (self._paths.append if contents else self._folders.add)(resolved)
        self._names |= {os.path.basename(spelling).lower() for spelling in (path, resolved)} - {""}
        stems = {os.path.splitext(os.fsencode(name))[0].translate(None, _IGNORED) for name in self._names}
        self._find_clue = re.compile(b"|".join([*map(re.escape, sorted(stems)), *_WILDCARD_CLUES])).search
        self._wildcards = wildcards.Wildcards(self._paths, self._folders)

    def check(self, arguments: dict[str, Any], encoded: bytes) -> Evaluation | None:
        """Most calls hold no part of our names, no wildcard and no path, and are not looked at."""
        if self._find_clue(encoded.translate(_LOWER_CASE, _IGNORED)):
            texts = list(_texts(arguments))
            return self._check_mentions(texts) or self._check_paths(texts)
        return self._check_paths(list(_texts(arguments))) if _SEPARATOR in encoded else None

    def _protect_home(self, home: str) -> None:
        """A home may be a folder that the program uses too, and then only our files in it are protected."""
        holds_program = os.path.join(_comparable(os.curdir), "").startswith(os.path.join(_comparable(home), ""))
        is_only_ours = "xybern" in os.path.basename(home).lower() and not holds_program
        if not holds_program:
            self.protect(home, contents=is_only_ours)
        for name in () if is_only_ours else _IN_A_HOME:
            self.protect(os.path.join(home, name))

    def _check_mentions(self, texts: list[str]) -> Evaluation | None:
        line = " ".join(texts).replace("\\\n", " ")
        if self._is_matched(line, texts):
            return _NAMES_OUR_FILES
        lowered = _unquoted(line).lower()
        if "xybern" in lowered and _runs_our_command(line, texts):
            return _RUNS_OUR_COMMAND
        if not (names := [name for name in self._names if name in lowered]):
            return None
        rows = " ".join(row for row in line.split("\n") if _holds(_unquoted(row), names))
        words = re.split(r"[\s=;|&<>(),`]+", _unquoted(rows) + " " + re.sub("[\"']", " ", rows))
        operands = set(re.findall(r"[\w-]+", " ".join(_FILE_COMMAND.findall(rows))))
        operands |= {text for text in texts if isinstance(text, _Path)}
        paths = (word for word in set(words) if _holds(word, names) and (word in operands or not _is_plain(word)))
        return _NAMES_OUR_FILES if any(map(self._is_ours, paths)) else None

    def _check_paths(self, texts: Iterable[str]) -> Evaluation | None:
        """An argument that is a path may hold spaces, or lead to ours through a link."""
        paths = (text for text in texts if len(text) < _LONGEST_PATH and os.sep in text)
        paths = (text for text in paths if "://" not in text and "\n" not in text and "\0" not in text)
        return _NAMES_OUR_FILES if any(map(self._is_inside, [*paths][:_MAX_PATHS])) else None

    def _is_matched(self, line: str, texts: list[str]) -> bool:
        if len(line) >= _LONGEST_LINE or "\0" in line or not wildcards.PATTERN.search(line):
            return False
        given = next((text for text in texts if isinstance(text, _Folder)), "")
        folder = os.path.join(*self.working_folders[1:][-1:], os.path.expanduser(given))
        return self._wildcards.reach(_unquoted(line), folder)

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


def _runs_our_command(line: str, texts: list[str]) -> bool:
    if any(re.search(rf"(?i){_PROGRAM}$", text[-20:]) for text in texts):
        # The program may come after its own arguments: {"args": ["enforce", "off"], "command": "xybern"}.
        line += "".join(f" xybern {first} {second}" for first, second in pairwise([*texts, ""]))
    return re.search(_COMMAND, _unquoted(line)) is not None


def _is_plain(word: str) -> bool:
    return re.fullmatch(r"[\w-]+", word) is not None and "xybern" not in word.lower()


def _unquoted(text: str) -> str:
    return text.replace('"', "").replace("'", "").replace("\\", "")


def _holds(text: str, names: list[str]) -> bool:
    return any(map(text.lower().__contains__, names))


def _comparable(path: str) -> str:
    with background.blocking():
        return os.path.realpath(os.path.expanduser(path)).lower()  # some file systems ignore case


def _texts(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, str):
        yield _Folder(value) if name in _FOLDER_ARGUMENTS else _Path(value) if _PATH_ARGUMENT.search(name) else value
    elif isinstance(value, dict):
        for key, item in value.items():
            if "." in key or "/" in key:  # {"charter.yaml": "new content"}
                yield key
            yield from _texts(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, name)
