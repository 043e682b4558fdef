"""`under` and `in_prompt`, which only the acting process can work out."""

import errno
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from xybern.charter.checks import Check, Operand
from xybern.charter.logic import Truth, some
from xybern.charter.readings import as_text, fold
from xybern.model import background
from xybern.model.action import Action
from xybern.model.globs import is_glob

_LONGEST_PATH = 4096
_URL = re.compile(r"\s*(?:file:|[a-z][\w+.-]+://)", re.IGNORECASE)

_MOST_OCCURRENCES = 1000
_STARTS_WORD = re.compile(r"(?<![\w@/\\.+~%&=?#-])(?<!\w')(?!(?<=[0-9],)[0-9])")
_ENDS_WORD = re.compile(r"(?![\w@]|[./\\:+~%&=?#-]{1,9}\w|(?<=[0-9]),[0-9]|'\w{2})")


@background.blocking()
def _real(path: str) -> str:
    place = os.path.realpath(path)
    # Before Python 3.13, realpath gives up at a loop of links, and leaves those that come after it in its answer.
    if place != path and place != os.path.abspath(path) and os.path.realpath(place) != place:
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
    return place


_resolver: ContextVar[Callable[[str], str]] = ContextVar("resolver", default=_real)


def under(operand: Operand) -> Check:
    folders = operand.texts()
    for folder in folders:
        if is_glob(folder) or "$" in folder or "\0" in folder:
            operand.reject(folder, "write the folder itself, with no wildcard or variable; `~` and `.` work")
    as_typed = tuple(os.path.join(folder, "") for folder in folders if os.path.isabs(folder))

    def contains(place: str) -> Truth:
        if place.startswith(as_typed):  # no link is left in a place, so there is none in a folder that it starts with
            return True
        return some(_inside(place, _resolver.get()(os.path.expanduser(folder))) for folder in folders)

    def check(value: Any, action: Action) -> Truth:
        path = as_text(value)
        if not path or len(path) > _LONGEST_PATH or "\0" in path or _URL.match(path):
            return None
        if os.path.expandvars(path) != path:
            return None
        try:
            truths = set(map(contains, _places(path)))
        except (OSError, ValueError, RecursionError):
            return None
        return truths.pop() if len(truths) == 1 else None

    return check


@contextmanager
def remembering_links() -> Iterator[None]:
    """For judging the past. A call that is about to run must never be judged so, since a link may have been moved."""
    resolved = lru_cache(maxsize=1024)(_real)

    @lru_cache(maxsize=1024)
    def resolve(path: str) -> str:
        folder, name = os.path.split(path)
        place = os.path.join(resolved(folder), name)
        return resolved(path) if name in ("", os.curdir, os.pardir) or os.path.islink(place) else place

    token = _resolver.set(resolve)
    try:
        yield
    finally:
        _resolver.reset(token)


def _places(path: str) -> Iterator[str]:
    """Where tools might take a path to lead. Some trim it, and some drop `..` before they follow links."""
    spellings = set(map(os.path.expanduser, {path, path.strip(), path.replace("\\", "/")}))
    return map(_resolver.get(), spellings.union(map(os.path.normpath, spellings)))


def _inside(place: str, root: str) -> Truth:
    place, root = os.path.join(place, ""), os.path.join(root, "")
    if place.startswith(root):
        return True
    start = place[: len(root)]  # on a file system that ignores case, this may be the same folder
    if start.casefold() != root.casefold():
        return False
    with background.blocking():
        return None if os.path.exists(start) else False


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
