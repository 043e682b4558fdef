"""`gt`, `ge`, `lt` and `le`."""

import operator
from typing import Any

from xybern.charter.checks import Check, Operand
from xybern.charter.logic import Truth
from xybern.charter.readings import as_number

_EXACT_IN_A_FLOAT = 10**15  # below this, and up to 15 digits, floats compare as their decimal forms do


def compare(operand: Operand) -> Check:
    holds: Check = getattr(operator, operand.test)
    bound = operand.reader.number(operand.node, operand.what)
    quick = float(bound) if abs(bound) < _EXACT_IN_A_FLOAT and len(bound.as_tuple().digits) <= 15 else None

    def check(value: Any) -> Truth:
        if quick is not None and (type(value) is int or type(value) is float):
            return holds(value, quick)
        return None if (number := as_number(value)) is None else holds(number, bound)

    return check
