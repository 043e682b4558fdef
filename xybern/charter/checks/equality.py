"""This module implements `is`, `in`, `has` and `exists`."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from xybern.charter.checks import Check, Operand
from xybern.charter.logic import Truth, some
from xybern.charter.paths import MISSHAPEN
from xybern.charter.readings import UNKNOWN, as_boolean, as_number, as_text, elements, unpacked


def equals(operand: Operand) -> Check:
    return one_of(written(operand), operand.fold)


def written(operand: Operand) -> list[Any]:
    return [
        node.boolean if node.boolean is not None else Decimal(str(node.value)) if node.is_number else node.value
        for node in operand.reader.scalars(operand.node, operand.what)
    ]


def one_of(wanted: list[Any], fold: Callable[[str], str]) -> Check:
    """A value is read as each kind that is listed, and is unknown if it can be read as none of them."""
    texts = {fold(item) for item in wanted if type(item) is str}
    numbers = {Decimal(str(item)) for item in wanted if type(item) in (Decimal, int, float)}
    booleans = {item for item in wanted if type(item) is bool}

    def check(value: Any) -> Truth:
        truth = None
        if texts and (text := as_text(value)) is not None:
            truth = fold(text) in texts
        if numbers and not truth and (number := as_number(value)) is not None:
            truth = number in numbers
        if booleans and not truth and (boolean := as_boolean(value)) is not None:
            truth = boolean in booleans
        return truth

    if any(type(item) not in (str, Decimal, int, float, bool) for item in wanted):
        return lambda value: check(value) or None  # It may equal the one that could not be read.
    return check if wanted else lambda value: False


def has(operand: Operand) -> Check:
    return holding(equals(operand))


def holding(is_wanted: Check) -> Check:
    return lambda value: some(map(is_wanted, elements(items))) if type(items := unpacked(value)) is list else None


def exists(operand: Operand) -> Check:
    wanted = operand.reader.boolean(operand.node, operand.what)
    # Only a path that leads inside an unreadable value leaves this open.
    return lambda value: None if value is UNKNOWN else (value is not None and value is not MISSHAPEN) == wanted
