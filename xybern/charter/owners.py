"""A budget that is `per` a path keeps a count for each of that path's values."""

from typing import Any

from xybern.charter.identity import digest
from xybern.charter.paths import Path
from xybern.charter.readings import as_number, as_text, fold
from xybern.model.evaluation import EXACT
from xybern.model.request import Request

MAX_OWNERS = 100
_MAX_DIGITS = 100


def owners_at(path: Path, request: Request) -> list[str | None]:
    """Give a digest of each value, since a counter's name cannot be erased. None is for one that cannot be read."""
    values = path.elements(request)
    if not values and path.optional:
        return [""]
    owners = list(dict.fromkeys(map(_owner, values)))
    return owners if 0 < len(owners) <= MAX_OWNERS else [None]


def _owner(value: Any) -> str | None:
    """The spellings that a forgiving tool takes for one value share a count."""
    number = as_number(value)
    if number is not None and abs(number.adjusted()) <= _MAX_DIGITS:
        return digest(str(EXACT.normalize(EXACT.plus(number))))
    text = fold(as_text(value) or "")
    return digest(text) if text else None
