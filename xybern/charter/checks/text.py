"""This module implements `like`, `contains`, `matches` and `longer_than`."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from xybern.charter.checks import Check, Operand, on_text
from xybern.charter.logic import Truth
from xybern.charter.readings import as_text
from xybern.util.globs import Matcher, any_matcher


class _Like(Struct, frozen=True, gc=False):
    fits: Matcher
    fold: Callable[[str], str]

    def check(self, value: Any) -> Truth:
        fits, fold = self.fits, self.fold
        return None if (text := value if type(value) is str else as_text(value)) is None else fits(fold(text))


def like(operand: Operand) -> Check:
    return _Like(any_matcher(map(operand.fold, operand.texts())), operand.fold).check


def contains(operand: Operand) -> Check:
    fold = operand.fold
    parts = [fold(text) for text in operand.texts()]
    return on_text(lambda text: any(map(fold(text).__contains__, parts)))


def matches(operand: Operand) -> Check:
    expressions = operand.reader.expressions(operand.node, operand.what)
    finders = [expression.fullmatch if operand.strict else expression.search for expression in expressions]
    return on_text(lambda text: any(find(text.encode()) for find in finders))


def longer_than(operand: Operand) -> Check:
    most = operand.reader.count(operand.node, operand.what)
    return on_text(lambda text: len(text) > most)


def long_as_typed(operand: Operand) -> Check:
    """A long text is still long when it holds a JSON list of short ones."""
    check = longer_than(operand)
    return lambda value: type(value) is str and check(value)
