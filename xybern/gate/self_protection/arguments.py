"""This module picks out the arguments that may be paths or commands, by their names and the tool's.

Prose is never searched, so a call costs the same however long its texts are.
"""

import re
import shlex
from functools import lru_cache
from typing import Any, Literal

# The call's other paths start from a "folder". A "line" is for a shell. The name of one that is "unsure" says nothing.
Form = Literal["path", "folder", "line", "code", "patch", "prose", "unsure"]
Suspect = tuple[Form, str, str]  # These are an argument's kind, its name and its text.

_WITH_TEXT = frozenset({str, list, dict})
_LONGEST = 4096  # No path is longer, and no text is searched that may well be prose.
_FOLDERS = ("cwd", "workdir", "working_directory", "working_dir", "directory", "dir_path")
_FURTHER_WORDS = ("args", "arguments", "argv", "flags", "options", "params", "parameters")
_NAMED: dict[Form, str] = {
    "path": "path filepath file filename dir directory folder src dst dest destination",
    "line": "command cmd cmdline commandline script shell argv keystroke",
    "code": "code",
    "patch": "patch diff",
    "prose": "content text body message description explanation justification reason title subject summary "
    "comment note prompt question answer string str query pattern regex thought plan html markdown instruction",
}
_BY_LAST_WORD = {word: kind for kind, words in _NAMED.items() for word in words.split()}
_RUN_LINES = frozenset(
    {"shell", "bash", "sh", "zsh", "powershell", "terminal", "tmux", "stdin", "cmd", "command", "exec"}
)
_RUN_CODE = frozenset({"python", "repl", "interpreter"})
_ONLY_READ = frozenset({"read", "view", "cat", "grep", "glob", "ls", "list", "search", "get", "stat"})


def suspects(tool: str, arguments: dict[str, Any], names: tuple[str, ...]) -> list[Suspect]:
    """`names` are those of the protected files."""
    found: list[Suspect] = []
    waiting: list[tuple[Form, str, Any]] = [("unsure", "", arguments)]
    for kind, key, value in waiting:
        if type(value) is dict:
            for name, item in value.items():
                if "." in name or "/" in name:  # This is so in {"charter.yaml": "new content"}.
                    found += _of_text("unsure", key, name, names)
                if (form := type(item)) is str:
                    found += _of_text(_kind(tool, name[:100]), name, item, names)
                elif form is list or form is dict:
                    waiting.append((_kind(tool, name[:100]), name, item))
            if "command" in value and type(program := value["command"]) is str:
                lists = (value[name] for name in _FURTHER_WORDS if type(value.get(name)) is list)
                found += [("line", key, f"{program} {_as_line(more)}") for more in lists]
        elif type(value) is str:
            found += _of_text(kind, key, value, names)
        elif value:
            first = value[0] if type(value[0]) is str else " "
            if " " not in first and (kind == "line" or (kind == "unsure" and "xybern" in first[-20:])):
                found.append((kind, key, _as_line(value)))
                kind = "line" if key.endswith("s") and kind == "line" and key != "args" else "prose"
            waiting += [(kind, key, item) for item in value if type(item) in _WITH_TEXT]
    return found and list(dict.fromkeys(found))


def _as_line(words: list[Any]) -> str:
    """The tool may give the words to a shell, so their wildcards are left to work."""
    return " ".join(word if word.split() == [word] else shlex.quote(word) for word in map(str, words))


def _of_text(kind: Form, key: str, text: str, names: tuple[str, ...]) -> list[Suspect]:
    if kind == "prose":
        return []
    if kind == "path" or kind == "folder":
        return [(kind, key, text)] if 0 < len(text) <= _LONGEST and "\n" not in text else []
    if text.startswith("*** Begin Patch"):
        return [("patch", key, text)]
    if kind != "unsure":
        return [(kind, key, text)]
    if len(text) > _LONGEST:
        return []
    is_one_word = " " not in text and "\n" not in text
    if is_one_word and "/" in text:  # It may lead to ours through a link.
        is_path = text.startswith(("file:", "sqlite:")) if "://" in text else not text.partition("/")[0].isdigit()
        return [("path", key, text)] if is_path else []
    if is_one_word and "." not in text and "~" not in text:  # A plain word such as "keys" is only a word.
        return []
    if not any(map(text.lower().__contains__, names)):
        return []
    if text.startswith(("/", "~", "./")) and "\n" not in text:
        return [("path", key, text), ("unsure", key, text)]
    return [("path" if is_one_word else "unsure", key, text)]


@lru_cache(maxsize=4096)
def _kind(tool: str, key: str) -> Form:
    last = "".join(_words(key)[-1:]).removesuffix("s")
    kind: Form = "folder" if key in _FOLDERS else _BY_LAST_WORD.get(last, "unsure")
    is_input = kind == "unsure" or key in ("text", "query", "code")
    if is_input and not _RUN_LINES.isdisjoint(_words(tool)):
        return "line" if key != "code" or _RUN_CODE.isdisjoint(_words(tool)) else kind
    return "code" if is_input and not _RUN_CODE.isdisjoint(_words(tool)) else kind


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
