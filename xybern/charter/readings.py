"""These functions read a JSON value as a lenient tool would. None always means that it cannot be read."""

import math
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

from xybern.values.form import UNREADABLE, plain, unreadable

UNKNOWN = unreadable("unknown")

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "t", "y"), True),
    **dict.fromkeys(("false", "no", "off", "f", "n"), False),
}


def fold(text: str) -> str:
    return text.strip().casefold()


def is_unreadable(value: Any) -> bool:
    return type(value) is dict and UNREADABLE in value


def as_text(value: Any) -> str | None:
    kind = type(value)
    if kind is str:
        return value  # type: ignore[no-any-return]
    if kind is float:
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    return str(value) if kind is int else None


def as_number(value: Any) -> Decimal | None:
    kind = type(value)
    if kind is not str and kind is not int and kind is not float:
        return None
    try:
        number = Decimal(repr(value) if kind is float else value)
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def as_boolean(value: Any) -> bool | None:
    if type(value) is bool:
        return value
    if type(value) is str and (word := fold(value)) in _BOOLEANS:
        return _BOOLEANS[word]
    number = as_number(value)
    return bool(number) if number in (0, 1) else None


def unpacked(value: Any) -> Any:
    """Give the list that a text holds as JSON, and any other value as it is."""
    if type(value) is not str or "[" not in value:
        return value
    text = value.strip()
    if text[0] != "[" or text[-1] != "]":
        return value
    import json  # Unlike msgspec, it takes NaN and raw line breaks, as most tools do.

    try:
        return plain(json.loads(text, strict=False))
    except json.JSONDecodeError:
        return value
    except (ValueError, RecursionError):  # It is a list, but too deep or with too long a number.
        return UNKNOWN


def elements(values: Iterable[Any]) -> list[Any]:
    """Give the values, with lists at any depth replaced by what is in them."""
    found = []
    waiting = [iter(values)]
    while waiting:
        for value in waiting[-1]:
            if type(value) is str and "[" in value:
                value = unpacked(value)
            if type(value) is list:
                waiting.append(iter(value))
                break
            found.append(value)
        else:
            waiting.pop()
    return found


def texts_and_numbers(arguments: dict[str, Any], enough: float = math.inf) -> list[Any]:
    """Give every text and number at any depth, and every unreadable value, since it might be either."""
    found = []
    waiting: list[Any] = [arguments]
    for value in waiting:
        kind = type(value)
        if kind is str and "[" in value and (inner := unpacked(value)) is not value:
            waiting.append(inner)
            if "{" in value:  # Its keys are part of the text, and unpacking would lose them.
                found.append(value)
        elif kind is list:
            waiting += value
        elif kind is dict and UNREADABLE not in value:
            waiting += value.values()
        elif value is not None and kind is not bool:
            found.append(value)
            if len(found) >= enough:
                break
    return found
