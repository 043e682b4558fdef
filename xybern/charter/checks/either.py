"""The `either` test lets each element of a list pass a different test."""

from typing import Any

from msgspec.structs import replace

from xybern.charter.checks import BINDERS, BUILDERS, WHOLE, Check, Operand, builder, is_local, needs_request
from xybern.charter.checks.refs import binder
from xybern.charter.logic import Truth, some
from xybern.charter.reader import suggest
from xybern.model.request import Request

_OF_ONE_VALUE = (BUILDERS | BINDERS).keys() - WHOLE - {"either"}


def either(operand: Operand) -> Check:
    reader, node = operand.reader, operand.node
    if not node.value:
        reader.fault(node, "`either` is empty; give it tests, as `{host: corp.example, in_prompt: true}`")
    checks = []
    for test, inner in reader.mapping(node, operand.what).items() if node.value else ():
        if test in _OF_ONE_VALUE and needs_request(test, inner):
            checks.append((_referring(replace(operand, test=test, node=inner)), True))
        elif test in _OF_ONE_VALUE:
            checks.append((builder(BUILDERS[test])(replace(operand, test=test, node=inner)), is_local(test, inner)))
        else:
            reader.fault(inner, f"`either` cannot take `{test}`; {suggest(test, _OF_ONE_VALUE)}")

    def check(value: Any, request: Request | None = None) -> Truth:
        return some(test(value, request) if local else test(value) for test, local in checks)

    return check


def _referring(operand: Operand) -> Check:
    bind = binder(operand)
    return lambda value, request: bind(request)(value)
