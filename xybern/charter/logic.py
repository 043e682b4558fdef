"""Three-valued logic. None is unknown."""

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
    """Holds only if there is something, and all of it holds."""
    result: Truth = False
    for truth in truths:
        if truth is False:
            return False
        if result is not None:
            result = truth
    return result
