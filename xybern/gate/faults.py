"""Our own failures. The gate decides what follows from one; here it is counted, and shown once."""

from collections import Counter

from xybern.model.masking import mask_text
from xybern.model.text import visible, warn

counted: Counter[str] = Counter()


def note(error: Exception, consequence: str) -> None:
    kind = f"{type(error).__name__}, {consequence}"
    counted[kind] += 1
    if counted[kind] == 1:
        import logging

        warn(f"{consequence}: {describe(error)}")
        logging.getLogger("xybern").debug("Where that came from", exc_info=error)


def describe(error: Exception) -> str:
    return visible(mask_text(f"{type(error).__name__}: {error}"))[:500]
