"""This module implements `gt`, `ge`, `lt` and `le`."""

import operator
import re
from decimal import Decimal
from typing import Any

from msgspec import Struct

from xybern.charter.checks import Check, Operand
from xybern.charter.checks.times import with_moment
from xybern.charter.logic import Truth
from xybern.charter.moments import MOMENT_FORMS, as_moment
from xybern.charter.readings import as_number

_LIKE_A_DATE = re.compile(r"[0-9]+[-/.][0-9]+[-/.][0-9]")
_FLOAT_DIGITS = 15  # Floats this short compare as their decimal forms do.


class _Comparison(Struct, frozen=True, gc=False):
    holds: Check
    bound: Decimal
    as_float: float | None

    def check(self, value: Any) -> Truth:
        holds = self.holds
        if (type(value) is int or type(value) is float) and self.as_float is not None:
            return holds(value, self.as_float)
        return None if (number := as_number(value)) is None else holds(number, self.bound)


def compare(operand: Operand) -> Check:
    if as_moment(operand.node.value):
        return comparison(operand, operand.node.value)
    if _LIKE_A_DATE.match(str(operand.node.value)):
        operand.reader.wrong_kind(operand.node, operand.what, MOMENT_FORMS)
        return comparison(operand, None)
    return _with_number(operand.test, operand.reader.number(operand.node, operand.what))


def comparison(operand: Operand, bound: Any) -> Check:
    """The bound may be a value from the request, and so may be anything."""
    if moment := as_moment(bound, operand.zone):
        return with_moment(operand.test, moment, operand.zone)
    number = as_number(bound)
    return (lambda value: None) if number is None else _with_number(operand.test, number)


def _with_number(test: str, bound: Decimal) -> Check:
    fits_float = abs(bound.adjusted()) < _FLOAT_DIGITS and len(bound.as_tuple().digits) <= _FLOAT_DIGITS
    return _Comparison(getattr(operator, test), bound, float(bound) if fits_float else None).check
