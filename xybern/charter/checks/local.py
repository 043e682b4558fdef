"""This module implements `under` and `in_prompt`, which only the acting process can work out."""

import errno
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from xybern.charter.checks import Check, Operand
from xybern.charter.logic import Truth, some
from xybern.charter.readings import as_text, fold
from xybern.model.folders import FOLDER_ARGUMENTS, Unsure, Virtual
from xybern.model.request import Request
from xybern.util import background
from xybern.util.globs import is_glob
from xybern.util.homes import expand_home
from xybern.values.labels import compiled

ROOT = "$ROOT"  # As a folder, this stands for wherever the tool's own paths start.
LONGEST_PATH = 4096
_URL = re.compile(r"\s*(?:file:|[a-z][\w+.-]+://)", re.IGNORECASE)
_NAME_ARGUMENTS = ("filename", "file_name")

_MAX_OCCURRENCES = 1000
_STARTS_WORD = r"(?<![\w@/\\.+~%&=?#-])(?<!\w')(?!(?<=[0-9],)[0-9])"
_ENDS_WORD = r"(?![\w@]|[./\\:+~%&=?#-]{1,9}\w|(?<=[0-9]),[0-9]|'\w{2})"


def _real(path: str) -> str:
    with background.blocking():  # As a decorator, it would import `inspect` from Python 3.15.
        place = os.path.realpath(path)
        # Before Python 3.13, realpath gives up at a loop of links, and leaves those that come after it in its answer.
        if place != path and place != os.path.abspath(path) and os.path.realpath(place) != place:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
    return place


_resolver: ContextVar[Callable[[str], str]] = ContextVar("resolver", default=_real)


def resolved(path: str) -> str:
    return _resolver.get()(path)


def under(operand: Operand) -> Check:
    folders = operand.texts()
    listed = _under(operand, [folder for folder in folders if folder != ROOT])
    if ROOT not in folders:
        return listed
    return lambda value, request: some(check(value, request) for check in (_under_root, listed))


def _under_root(value: Any, request: Request) -> Truth:
    """A tool whose files are elsewhere is taken at its word, if the path is relative and never climbs."""
    path = as_text(value)
    if not path or len(path) > LONGEST_PATH or "\0" in path or _URL.match(path) or os.path.expandvars(path) != path:
        return None
    parts = path.strip().replace("\\", "/").split("/")
    try:
        folder = request.resource.get("folder")
        if isinstance(folder, Virtual):
            if ".." in parts or path.startswith("~"):
                return None
            place = _on_disk("/" + "/".join(parts).lstrip("/"), folder)
            if not isinstance(place, str):
                return True
            return some(_inside(resolved(place), resolved(root)) for root in folder.roots.values() if type(root) is str)
        if not (pairs := starts(path, request)):
            return (".." not in parts and parts[0] != "" and parts[0][0] != "~" and ":" not in parts[0]) or None
        truths = {_inside(place, resolved(root or ".")) for root, start in pairs for place in places(path, start)}
    except (OSError, ValueError, RecursionError):
        return None
    return truths.pop() if len(truths) == 1 else None


def _under(operand: Operand, folders: list[str]) -> Check:
    for folder in folders:
        if is_glob(folder) or "$" in folder or "\0" in folder:
            operand.reject(folder, "write the folder itself, with no wildcard or variable; `~`, `.` and `$ROOT` work")
    as_typed = tuple(os.path.join(folder, "") for folder in folders if os.path.isabs(folder))
    relative = [folder for folder in folders if not os.path.isabs(folder) and not folder.startswith("~")]

    def contains(place: str, roots: Iterable[str] = ()) -> Truth:
        if place.startswith(as_typed):  # A resolved path holds no symbolic link.
            return True
        truths = [_inside(place, resolved(os.path.expanduser(folder))) for folder in folders]
        return some([*truths, *(_from_root(place, start, folder) for start in roots if start for folder in relative)])

    def contains_virtual(path: str, system: Virtual) -> Truth:
        """A rule may give the real folder, or the tool's name for it."""
        if path.startswith("~"):
            return None
        name = posixpath.normpath("/" + path.replace("\\", "/").lstrip("/"))
        place = _on_disk(name, system)
        really = contains(resolved(place)) if isinstance(place, str) else False
        return some([really, *(_named_inside(name, folder, system) for folder in folders)])

    def check(value: Any, request: Request) -> Truth:
        path = as_text(value)
        if not path or len(path) > LONGEST_PATH or "\0" in path or _URL.match(path):
            return None
        if os.path.expandvars(path) != path:
            return None
        try:
            if isinstance(folder := request.resource.get("folder"), Virtual):
                return contains_virtual(path, folder)
            pairs = starts(path, request) if relative or not os.path.isabs(path) else [("", "")]
            if not pairs and not os.path.isabs(os.path.expanduser(path)):
                return any(_is_below(path, folder) for folder in relative) or None
            truths = {contains(place, both) for both in pairs or [("", "")] for place in places(path, both[1])}
        except (OSError, ValueError, RecursionError):
            return None
        return truths.pop() if len(truths) == 1 else None

    return check


@contextmanager
def remembering_links() -> Iterator[None]:
    """Cache symbolic links, for replay only. A link may move, so a live call must never use this."""
    real = lru_cache(maxsize=1024)(_real)

    @lru_cache(maxsize=1024)
    def resolve(path: str) -> str:
        folder, name = os.path.split(path)
        place = os.path.join(real(folder), name)
        return real(path) if name in ("", os.curdir, os.pardir) or os.path.islink(place) else place

    token = _resolver.set(resolve)
    try:
        yield
    finally:
        _resolver.reset(token)


def places(path: str, start: str) -> Iterator[str]:
    """List where tools might take a path to lead.

    Some trim it, some drop `..` before they follow links, and one with a root may take `~` for a name.
    """
    spellings = {path, path.strip(), path.replace("\\", "/")}
    expanded = set(map(os.path.expanduser, spellings))
    if start:
        expanded = {os.path.join(start, spelling) for spelling in expanded | spellings}
    return map(_resolver.get(), expanded.union(map(os.path.normpath, expanded)))


def starts(path: str, request: Request) -> list[tuple[str, str]]:
    """List each root that the tool may have, and where the path may start. Empty text is the working folder."""
    if request.resource.get("server"):
        return []
    folder, arguments = request.resource.get("folder") or "", request.arguments
    roots = folder.one_of if isinstance(folder, Unsure) else [str(folder)]
    given = [value for name in FOLDER_ARGUMENTS if isinstance(value := arguments.get(name), str)]
    at_root = [(root, root) for root in roots]
    below = [(root, os.path.join(root, expand_home(value))) for root in roots for value in given]
    is_file_name = any(arguments.get(name) == path for name in _NAME_ARGUMENTS)
    if path in given:
        return at_root + below if is_file_name else at_root
    return below if below and is_file_name else at_root + below


def _is_bare(folder: str) -> bool:
    """A folder written `out` starts where the tool's paths do. One written `./out` starts at the working folder."""
    return folder.split("/")[0] not in ("", ".", "..") and not folder.startswith("~")


def _from_root(place: str, root: str, folder: str) -> Truth:
    inside = _inside(place, resolved(os.path.join(root, folder)))
    return inside if inside is False or _is_bare(folder) else None


def _is_below(path: str, folder: str) -> bool:
    """Say whether the path is below the folder, wherever the two start from."""
    is_plain = _is_bare(folder) and ".." not in path.replace("\\", "/").split("/")
    return is_plain and f"{posixpath.normpath(path)}/".startswith(f"{posixpath.normpath(folder)}/")


def _on_disk(name: str, system: Virtual) -> str | Unsure | None:
    prefix = max((prefix for prefix in system.roots if f"{name}/".startswith(prefix)), key=len)
    root = system.roots[prefix]
    return os.path.join(root, name[len(prefix) :]) if isinstance(root, str) else root


def _named_inside(name: str, folder: str, system: Virtual) -> Truth:
    """Say whether the path is inside, reading the folder as a name in the tool's own file system."""
    real, resolve = os.path.expanduser(folder), _resolver.get()
    named = posixpath.normpath(posixpath.join("/", folder))
    place, behind = _on_disk(name, system), _on_disk(named, system)
    inside: Truth = f"{name}/".startswith(posixpath.join(named, ""))
    if isinstance(place, str) and isinstance(behind, str):
        inside = _inside(resolve(place), resolve(behind)) or (None if inside else False)  # A link may lead in, or out.
    roots = [root for root in system.roots.values() if isinstance(root, str) and root != "/"]
    with background.blocking():
        exists = os.path.exists(real)
    if _is_bare(folder) or (not exists and not any(_inside(resolve(real), root) for root in roots)):
        return inside
    if isinstance(place, Unsure):
        return None
    return inside if inside is False or (place is None and os.path.isabs(folder)) else None


def _inside(place: str, root: str) -> Truth:
    place, root = os.path.join(place, ""), os.path.join(root, "")
    if place.startswith(root):
        return True
    start = place[: len(root)]  # On a file system that ignores case, this may be the same folder.
    if start.casefold() != root.casefold():
        return False
    with background.blocking():
        return None if os.path.exists(start) else False


def in_prompt(operand: Operand) -> Check:
    wanted = operand.reader.boolean(operand.node, operand.what)

    def check(value: Any, request: Request) -> Truth:
        text = as_text(value) or ""
        if request.conversation is not None:
            found = request.conversation.in_prompt(text)
        else:
            found = None if request.prompt is None else is_named(text, request.prompt)
        return None if found is None else found == wanted

    return check


_folded = lru_cache(maxsize=1)(fold)


def is_named(text: str, request: str) -> Truth:
    return is_named_in(text, [_folded(request)])


def is_named_in(text: str, folded_prompts: Iterable[str]) -> Truth:
    word = fold(text)
    return some(_is_word_of(word, prompt) for prompt in folded_prompts if word in prompt) if word else None


def _is_word_of(word: str, prompt: str) -> Truth:
    start = -1
    for _ in range(_MAX_OCCURRENCES):
        start = prompt.find(word, start + 1)
        if start < 0:
            return False
        if compiled(_STARTS_WORD).match(prompt, start) and compiled(_ENDS_WORD).match(prompt, start + len(word)):
            return True
    return None
