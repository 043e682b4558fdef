"""With `{ref: PATH}`, a test's operand is another of the request's values."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from xybern.charter.checks import BINDERS, BUILDERS, Binder, Check, Operand, builder, refers
from xybern.charter.checks.equality import holding, one_of, written
from xybern.charter.checks.numbers import comparison
from xybern.charter.document import Node
from xybern.charter.logic import Truth, every, some
from xybern.charter.paths import Path
from xybern.charter.readings import elements, unpacked
from xybern.model.request import Request

_COMPARISONS = ("gt", "ge", "lt", "le")


def binder(operand: Operand) -> Binder:
    """Give what makes the test's check for one request, so that a list of values reads each `ref` only once."""
    test = operand.test
    if test in BINDERS:
        return builder(BINDERS[test])(operand)
    if test == "either" or not refers(operand.node):
        check = builder(BUILDERS[test])(operand)
        return lambda request: (lambda value: check(value, request)) if test == "either" else check
    if test in _COMPARISONS:
        return partial(_compared, operand, _path(operand, operand.node))
    if test in ("is", "in", "has"):
        return _equal(operand)
    operand.reader.fault(operand.node, f"{operand.what} cannot take a `ref`; `is`, `in`, `has` and comparisons can")
    return lambda request: lambda value: None


def _equal(operand: Operand) -> Binder:
    items = operand.node.value if isinstance(operand.node.value, list) else [operand.node]
    paths = [_path(operand, item) for item in items if refers(item)]
    others = [item for item in items if not refers(item)]
    listed = written(replace(operand, node=Node(operand.node.line, others))) if others else []

    def bind(request: Request) -> Check:
        found = [_values(path, request) for path in paths]
        if operand.test != "has" or not operand.strict:
            check = one_of(listed + [value for values in found for value in values], operand.fold)
            return holding(check) if operand.test == "has" else check
        # The list must have all of a path's values, or a model could put one that it has among those that it lacks.
        checks = [_holding_all(values, operand.fold) for values in found] + [holding(one_of(listed, operand.fold))]
        return lambda value: some(check(value) for check in checks)

    return bind


def _holding_all(wanted: list[Any], fold: Callable[[str], str]) -> Check:
    def check(value: Any) -> Truth:
        items = unpacked(value)
        return every(map(one_of(elements(items), fold), wanted)) if type(items) is list else None

    return check


def _compared(operand: Operand, path: Path | None, request: Request) -> Check:
    bounds = _values(path, request)
    return comparison(operand, bounds[0] if len(bounds) == 1 else None)


def _values(path: Path | None, request: Request) -> list[Any]:
    """An empty text is unknown, or else a user with no customer id would own whatever has none."""
    return [None if value == "" else value for value in path.elements(request)] if path else []


def _path(operand: Operand, node: Node) -> Path | None:
    target = operand.reader.fields(node, f"the operand of {operand.what}", ["ref"]).get("ref")
    typed = target and operand.reader.text(target, "`ref`")
    return operand.follow(typed, node) if typed else None
