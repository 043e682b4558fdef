"""`count` tests the length of a list."""

from typing import Any

from msgspec.structs import replace

from xybern.charter.checks import Binder, Check, Operand
from xybern.charter.checks.refs import binder
from xybern.charter.logic import Truth, every
from xybern.charter.readings import elements, is_unreadable, unpacked
from xybern.model.request import Request

_TESTS = ("is", "in", "gt", "ge", "lt", "le")


def count(operand: Operand) -> Binder:
    reader, node = operand.reader, operand.node
    is_mapping = isinstance(node.value, dict) and node.value and "ref" not in node.value
    tests = reader.fields(node, operand.what, _TESTS) if is_mapping else {"is": node}
    binders = [binder(replace(operand, test=test, node=inner)) for test, inner in tests.items() if test in _TESTS]
    for inner in tests.values():
        for item in inner.value if isinstance(inner.value, list) else [inner]:
            if not isinstance(item.value, dict):
                reader.count(item, operand.what)

    def bind(request: Request) -> Check:
        checks = [bind(request) for bind in binders]

        def check(value: Any) -> Truth:
            length = _length(unpacked(value))
            return None if length is None else every(check(length) for check in checks)

        return check

    return bind


def _length(value: Any) -> int | None:
    """Lists inside it are opened. A text is no list of one, since a tool may split it at its commas."""
    if type(value) is not list:
        return None
    items = elements(value)
    return None if any(map(is_unreadable, items)) else len(items)
