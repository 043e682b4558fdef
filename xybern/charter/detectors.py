"""Detectors are heuristics that find something in a text, for `detect` and for `results`."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

from xybern.charter.document import Node
from xybern.charter.reader import Reader, suggest
from xybern.charter.sources import file_of
from xybern.values.labels import compiled
from xybern.values.masking import MASK, mask_text

Span = tuple[int, int]
Detector = Callable[[str], str]  # It hides what it finds, so it has found something if the text changes.

ENTRY_POINTS = "xybern.detectors"

_BUILT_IN = ("secret", "pii", "injection")
_INVISIBLE = "[\u00ad\u200b-\u200f\u2060-\u2064\ufeff]"


def define_detectors(entries: list[tuple[str, Node]], reader: Reader) -> None:
    for name, node in entries:
        if name.lower() in reader.detectors and file_of(node.line):
            reader.fault(node, f"another file defines the detector `{name}` too; rename one")
        expressions = reader.detectors[name.lower()] = reader.expressions(node, f"the detector `{name}`")
        if any(expression.fullmatch(b"") for expression in expressions):
            reader.fault(node, f"the detector `{name}` matches empty text; make it need at least one character")


def read_detectors(node: Node, what: str, reader: Reader) -> dict[str, Detector]:
    detectors = {}
    for name in map(str.lower, reader.texts(node, what)):
        try:
            own = reader.detectors.get(name)
            detectors[name] = partial(_hide_own, name, own) if own is not None else _detector(name)
        except _Missing as missing:
            reader.fault(node, f"there is no detector `{name}`; {suggest(name, [*missing.args, *reader.detectors])}")
        except Exception as error:
            reader.fault(node, f"the detector `{name}` failed to load ({error!r}); repair its package")
    return detectors


class _Missing(Exception):
    """No detector has the name. The arguments are the names that exist."""


@cache
def _detector(name: str) -> Detector:
    if name == "secret":
        return mask_text
    if name in ("pii", "injection"):
        from xybern.charter import heuristics

        return partial(_hide_undisguised, getattr(heuristics, name))
    from importlib.metadata import entry_points

    installed = {entry.name.lower(): entry for entry in entry_points(group=ENTRY_POINTS)}
    if name not in installed:
        raise _Missing(*_BUILT_IN, *installed)
    return partial(_hide, installed[name].load())


def _hide_own(name: str, expressions: list[Any], text: str) -> str:
    """Under a built-in detector's name, the Charter's expressions add to it."""
    data = text.encode(errors="replace")
    hidden = data
    for expression in expressions:
        hidden = expression.sub(MASK.encode(), hidden)
    text = text if hidden == data else hidden.decode(errors="replace")
    return _detector(name)(text) if name in _BUILT_IN else text


def _hide_undisguised(find: Callable[[str], Iterator[Span]], text: str) -> str:
    """Look-alike and invisible characters hide nothing. A text keeps them unless something is found in it."""
    bare = text if text.isascii() else compiled(_INVISIBLE).sub("", unicodedata.normalize("NFKC", text))
    hidden = _hide(find, bare)
    return text if hidden == bare else hidden


def _hide(find: Callable[[str], Iterable[Span] | bool], text: str) -> str:
    found = find(text)
    if isinstance(found, bool):
        return MASK if found else text
    pieces, kept_from = [], 0
    for start, end in sorted(found):
        if start >= kept_from:
            pieces += [text[kept_from:start], MASK]
        kept_from = max(kept_from, end)
    return "".join(pieces) + text[kept_from:]
