"""`under` and `in_prompt`, which only the acting process can work out."""

import os
import re
from functools import lru_cache
from typing import Any

from xybern.charter.checks import Check, Operand
from xybern.charter.globs import is_glob
from xybern.charter.logic import Truth, some
from xybern.charter.readings import as_text, fold
from xybern.model.action import Action

_LONGEST_PATH = 4096
_URL = re.compile(r"\s*(?:file:|[a-z][\w+.-]+://)", re.IGNORECASE)

_MOST_OCCURRENCES = 1000
_STARTS_WORD = re.compile(r"(?<![\w@/\\.+~%&=?#-])(?<!\w')(?!(?<=[0-9],)[0-9])")
_ENDS_WORD = re.compile(r"(?![\w@]|[./\\:+~%&=?#-]{1,9}\w|(?<=[0-9]),[0-9]|'\w{2})")


def under(operand: Operand) -> Check:
    folders = operand.texts()
    for folder in folders:
        if is_glob(folder) or "$" in folder or "\0" in folder:
            operand.reject(folder, "write the folder itself, with no wildcard or variable; `~` and `.` work")

    def check(value: Any, action: Action) -> Truth:
        path = as_text(value)
        if not path or len(path) > _LONGEST_PATH or _URL.match(path) or os.path.expandvars(path) != path:
            return None
        try:
            roots = [os.path.realpath(os.path.expanduser(folder)) for folder in folders]
            truths = {some(_inside(place, root) for root in roots) for place in _places(path)}
        except (OSError, ValueError, RecursionError):
            return None
        return truths.pop() if len(truths) == 1 else None

    return check


def _places(path: str) -> set[str]:
    """Where tools might take a path to lead. Some trim it, and some drop `..` before they follow links."""
    spellings = {os.path.expanduser(text) for text in (path, path.strip(), path.replace("\\", "/"))}
    return {os.path.realpath(text) for text in spellings | set(map(os.path.normpath, spellings))}


def _inside(place: str, root: str) -> Truth:
    place, root = os.path.join(place, ""), os.path.join(root, "")
    if place.startswith(root):
        return True
    start = place[: len(root)]  # on a file system that ignores case, this may be the same folder
    return None if start.casefold() == root.casefold() and os.path.exists(start) else False


def in_prompt(operand: Operand) -> Check:
    wanted = operand.reader.boolean(operand.node, operand.what)

    def check(value: Any, action: Action) -> Truth:
        found = None if action.prompt is None else is_named(as_text(value) or "", action.prompt)
        return None if found is None else found == wanted

    return check


_folded = lru_cache(maxsize=1)(fold)


def is_named(text: str, request: str) -> Truth:
    word, prompt, start = fold(text), _folded(request), -1
    if not word:
        return None
    for _ in range(_MOST_OCCURRENCES):
        start = prompt.find(word, start + 1)
        if start < 0:
            return False
        if _STARTS_WORD.match(prompt, start) and _ENDS_WORD.match(prompt, start + len(word)):
            return True
    return None
