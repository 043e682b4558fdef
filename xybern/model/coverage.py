"""This module says which of a call's arguments must be the same for a standing approval to cover another call."""

from typing import Any

from msgspec import Struct

from xybern.model.captions import without_caption
from xybern.model.evaluation import Evaluation
from xybern.model.folders import FOLDER_ARGUMENTS
from xybern.model.record import sha256
from xybern.model.request import Request
from xybern.values.form import encode


class Coverage(Struct, frozen=True):
    paths: tuple[str, ...]  # With none, all of the arguments must be the same.
    digest: str  # It is of their values, and must be keyed before it is sent or stored.


def coverage_of(request: Request, evaluation: Evaluation) -> Coverage:
    """A rule that found none of the arguments that it reads says nothing of which ones matter."""
    arguments, holds = request.arguments, evaluation.held_by
    if not all(any(_is_given(value_at(arguments, path)) for path in hold.reads) for hold in holds):
        return Coverage((), sha256(encode(without_caption(request.action, arguments))))
    paths = sorted({path for hold in holds for path in hold.reads} | (arguments.keys() & FOLDER_ARGUMENTS))
    return Coverage(tuple(paths), sha256(encode([value_at(arguments, path) for path in paths])))


def value_at(value: Any, path: str) -> Any:
    """Where the path meets something that has no fields, such as JSON in a text, the whole of that is its value."""
    if path and isinstance(value, list):
        return [value_at(item, path) for item in value]
    if path and isinstance(value, dict):
        step, _, rest = path.partition(".")
        return value_at(value.get(step), rest)
    return value


def _is_given(value: Any) -> bool:
    return any(map(_is_given, value)) if isinstance(value, list) else value is not None
