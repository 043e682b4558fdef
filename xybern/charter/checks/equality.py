"""`is`, `in`, `has` and `exists`."""

from decimal import Decimal
from typing import Any

from xybern.charter.checks import Check, Operand
from xybern.charter.logic import Truth, some
from xybern.charter.paths import MISSHAPEN
from xybern.charter.readings import UNKNOWN, as_boolean, as_number, as_text, elements, unpacked


def equals(operand: Operand) -> Check:
    """A value is read as each kind that is listed, and is unknown if it can be read as none of them."""
    fold = operand.fold
    texts: set[str] = set()
    numbers: set[Decimal] = set()
    booleans: set[bool] = set()
    for node in operand.reader.scalars(operand.node, operand.what):
        if node.boolean is not None:
            booleans.add(node.boolean)
        elif node.is_number:
            numbers.add(Decimal(str(node.value)))
        else:
            texts.add(fold(str(node.value)))

    def check(value: Any) -> Truth:
        truth = None
        if texts and (text := as_text(value)) is not None:
            truth = fold(text) in texts
        if numbers and not truth and (number := as_number(value)) is not None:
            truth = number in numbers
        if booleans and not truth and (boolean := as_boolean(value)) is not None:
            truth = boolean in booleans
        return truth

    return check


def has(operand: Operand) -> Check:
    is_wanted = equals(operand)
    return lambda value: some(map(is_wanted, elements(items))) if type(items := unpacked(value)) is list else None


def exists(operand: Operand) -> Check:
    wanted = operand.reader.boolean(operand.node, operand.what)
    # Only a path that leads inside an unreadable value leaves this open.
    return lambda value: None if value is UNKNOWN else (value is not None and value is not MISSHAPEN) == wanted
