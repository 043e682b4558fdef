"""This logic has three values: True, False, and None for unknown."""

from collections.abc import Iterable

Truth = bool | None


def some(truths: Iterable[Truth]) -> Truth:
    result: Truth = False
    for truth in truths:
        if truth:
            return True
        if truth is None:
            result = None
    return result


def every(truths: Iterable[Truth]) -> Truth:
    """Say whether there is at least one answer, and all of them hold."""
    result: Truth = False
    for truth in truths:
        if truth is False:
            return False
        if result is not None:
            result = truth
    return result
