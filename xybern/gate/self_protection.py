"""Refusing calls that would approve themselves or change the rules. It stops plain attempts, and is no sandbox."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from xybern.model.match import Match

_CHANGING = (
    r"approvals\s+(?:approve|reject)|charter\s+(?:apply|rollback|init)|keys\s+(?:create|revoke)|hook\s+install"
    r"|ledger\s+(?:erase|retain|rotate)|enforce|kill|revoke|restore|login|logout|serve|run"
)
_PROGRAM = r"(?<![\w-])(?:-m)?xybern(?:\.exe|\.cli|\.__main__)?"
_COMMAND = rf"(?i){_PROGRAM}(?:\s+-[\w=-]*+){{0,8}}\s+(?:{_CHANGING})(?![\w-])"
_QUOTING = str.maketrans("", "", "\"'\\")

_RUNS_OUR_COMMAND = Match("block", "self-protection", "Agents may not approve calls or change Xybern's rules")
_NAMES_OUR_FILES = Match("block", "self-protection", "Agents may not touch Xybern's own files or the Charter")


class SelfProtection:
    def __init__(self, paths: Sequence[str]) -> None:
        self._paths: list[str] = []
        self._names = {"xybern"}
        for path in paths:
            self.protect(path)

    def protect(self, path: str) -> None:
        """Add a file, or a folder with everything in it."""
        self._paths.append(_comparable(path))
        self._names |= {os.path.basename(spelling).lower() for spelling in (path, self._paths[-1])}
        # Without one of these in its encoded arguments, a call is not looked at. Any path could be a link to ours.
        clues = [*self._names, ":/", ":./", ":../", ":~", "[/"]
        self._clues = [clue.encode() for clue in clues]

    def check(self, arguments: dict[str, Any], encoded: bytes) -> Match | None:
        bare = encoded.replace(b"://", b"").translate(None, b"\"'\\").lower()
        for clue in self._clues:
            if clue in bare:
                return self._inspect(list(_texts(arguments)))
        return None

    def _inspect(self, texts: list[str]) -> Match | None:
        line = " ".join(texts).replace("\\\n", " ")
        # The program may come after its own arguments: {"args": ["enforce", "off"], "command": "xybern"}.
        programs = [text for text in texts if re.search(rf"(?i){_PROGRAM}$", text[-20:])]
        after = " ".join(f"xybern {first} {second}" for first, second in zip(texts, [*texts[1:], ""], strict=False))
        if re.search(_COMMAND, (f"{line} {after}" if programs else line).translate(_QUOTING)):
            return _RUNS_OUR_COMMAND
        words = re.split(r"[\s=;|&<>(),`]+", line.translate(_QUOTING) + " " + re.sub("[\"']", " ", line))
        named = {word for word in words if any(name in word.lower() for name in self._names)}
        whole = {text for text in texts[:256] if len(text) < 4096 and "\n" not in text and os.sep in text}
        return _NAMES_OUR_FILES if any(map(self._is_ours, named | whole)) else None

    def _is_ours(self, word: str) -> bool:
        if re.search(r"\$\{?XYBERN_(?:HOME|CHARTER)\b", word):
            return True
        if "\0" in word or len(word) > 4096:
            return False
        spelled = os.path.expandvars(word.removeprefix("file://").removeprefix("sqlite:///").lstrip("@"))
        # A relative path may be meant from the home folder, after a `cd`.
        readings = {_comparable(spelled), _comparable(os.path.join("~", spelled))}
        return any(path == ours or path.startswith(ours + os.sep) for path in readings for ours in self._paths)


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
