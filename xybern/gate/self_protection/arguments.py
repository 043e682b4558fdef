"""This module picks out the arguments that may be paths or commands, by their names and the tool's.

Prose is never searched, so a call costs the same however long its texts are.
"""

import re
import shlex
from enum import Enum, auto
from functools import lru_cache
from typing import Any


class Form(Enum):
    PATH = auto()
    FOLDER = auto()  # The call's other paths start from it.
    LINE = auto()  # It is a shell line.
    CODE = auto()
    PATCH = auto()
    PROSE = auto()
    UNSURE = auto()  # Its name says nothing, so only its shape can.


Suspect = tuple[Form, str, str]  # These are an argument's kind, its name and its text.

_LONGEST = 4096  # No path is longer, and no text is searched that may well be prose.
_FOLDERS = ("cwd", "workdir", "working_directory", "working_dir", "directory", "dir_path")
_FURTHER_WORDS = ("args", "arguments", "argv", "flags", "options", "params", "parameters")
_BY_LAST_WORD = {
    word: kind
    for kind, words in {
        Form.PATH: "path filepath file filename dir directory folder src dst dest destination",
        Form.LINE: "command cmd cmdline commandline script shell argv keystroke",
        Form.CODE: "code",
        Form.PATCH: "patch diff",
        Form.PROSE: "content text body message description explanation justification reason title subject summary "
        "comment note prompt question answer string str query pattern regex thought plan html markdown instruction",
    }.items()
    for word in words.split()
}
_RUN_LINES = frozenset(
    {"shell", "bash", "sh", "zsh", "powershell", "terminal", "tmux", "stdin", "cmd", "command", "exec"}
)
_RUN_CODE = frozenset({"python", "repl", "interpreter"})
_ONLY_READ = frozenset({"read", "view", "cat", "grep", "glob", "ls", "list", "search", "get", "stat"})


def suspects(tool: str, arguments: dict[str, Any], names: tuple[str, ...]) -> list[Suspect]:
    """`names` are those of the protected files."""
    found: list[Suspect] = []
    waiting: list[tuple[Form, str, Any]] = [(Form.UNSURE, "", arguments)]
    for kind, key, value in waiting:
        if type(value) is str:
            if kind is Form.UNSURE:
                found += _by_shape(key, value, names)
            elif kind is Form.PATH or kind is Form.FOLDER:
                found += [(kind, key, value)] if 0 < len(value) <= _LONGEST and "\n" not in value else []
            elif kind is not Form.PROSE:
                found.append((Form.PATCH if value.startswith("*** Begin Patch") else kind, key, value))
        elif type(value) is dict:
            for name, item in value.items():
                if "." in name or "/" in name:  # This is so in {"charter.yaml": "new content"}.
                    found += _by_shape(key, name, names)
                if type(item) in (str, list, dict):
                    waiting.append((_kind(tool, name[:100]), name, item))
            if type(program := value.get("command")) is str:
                lists = (value[name] for name in _FURTHER_WORDS if type(value.get(name)) is list)
                found += [(Form.LINE, key, f"{program} {_as_line(more)}") for more in lists]
        elif type(value) is list and value:
            is_words = kind is Form.LINE or (
                kind is Form.UNSURE and type(value[0]) is str and "xybern" in value[0][-20:]
            )
            if is_words and type(value[0]) is str and " " not in value[0]:
                found.append((kind if kind is Form.UNSURE else Form.LINE, key, _as_line(value)))
                kind = Form.LINE if key.endswith("s") and kind is Form.LINE and key != "args" else Form.PROSE
            waiting += [(kind, key, item) for item in value if type(item) in (str, list, dict)]
    return list(dict.fromkeys(found))


def _as_line(words: list[Any]) -> str:
    """The tool may give the words to a shell, so their wildcards are left to work."""
    return " ".join(word if word.split() == [word] else shlex.quote(word) for word in map(str, words))


def _by_shape(key: str, text: str, names: tuple[str, ...]) -> list[Suspect]:
    if text.startswith("*** Begin Patch"):
        return [(Form.PATCH, key, text)]
    if len(text) > _LONGEST:
        return []
    is_one_word = " " not in text and "\n" not in text
    if is_one_word and "/" in text:  # It may lead to ours through a link.
        is_path = text.startswith(("file:", "sqlite:")) if "://" in text else not text.partition("/")[0].isdigit()
        return [(Form.PATH, key, text)] if is_path else []
    lowered = text.lower()
    if not any(map(lowered.__contains__, names)):
        return []
    if text.startswith(("/", "~", "./")) and "\n" not in text:
        return [(Form.PATH, key, text), (Form.UNSURE, key, text)]
    if is_one_word:  # A plain word such as "keys" is only a word.
        return [(Form.PATH, key, text)] if "." in text else []
    return [(Form.UNSURE, key, text)]


@lru_cache(maxsize=4096)
def _kind(tool: str, key: str) -> Form:
    last = "".join(_words(key)[-1:]).removesuffix("s")
    kind = Form.FOLDER if key in _FOLDERS else _BY_LAST_WORD.get(last, Form.UNSURE)
    is_input = kind is Form.UNSURE or key in ("text", "query", "code")
    if is_input and not _RUN_LINES.isdisjoint(_words(tool)):
        return Form.LINE if key != "code" or _RUN_CODE.isdisjoint(_words(tool)) else kind
    return Form.CODE if is_input and not _RUN_CODE.isdisjoint(_words(tool)) else kind


@lru_cache(maxsize=1024)
def use_by(tool: str, key: str) -> str:
    """Returns what a tool seems to do with the path in this argument."""
    words = set(_words(tool))
    if key in _FOLDERS and not words & {"delete", "remove"}:
        return "read"
    if words & {"delete", "remove", "rm", "rmdir"} or (
        words & {"move", "rename"} and _words(key)[:1] in (["source"], ["src"])
    ):
        return "delete"
    return "read" if words & _ONLY_READ and not words & {"replace", "write", "edit", "and", "or"} else "given"


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name.replace("PowerShell", "shell"))]
