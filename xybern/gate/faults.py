"""Our own failures are counted here, and shown once. The gate decides what follows from each."""

import atexit
from collections import Counter

from xybern.exceptions import XybernError
from xybern.util import interrupts
from xybern.util.text import visible, warn
from xybern.values.masking import mask_text

counted: Counter[str] = Counter()  # The key is the consequence.
_shown: set[tuple[type, str]] = set()


def note(error: Exception, consequence: str) -> None:
    """An exception that is the program's own is raised again, since it is no fault of ours."""
    interrupts.reraise(error)
    counted[consequence] += 1
    if (type(error), consequence) not in _shown:
        import logging

        _shown.add((type(error), consequence))
        warn(f"{consequence}: {describe(error)}")
        logging.getLogger("xybern").debug("Where that came from", exc_info=error)


@atexit.register
def summarise() -> None:
    for consequence, times in counted.items():
        if times > 1:
            warn(f"{consequence} ({times} times in all)")


def describe(error: Exception) -> str:
    """Our own errors are written for people. Another's message may mean nothing without its type."""
    told = str(error) if isinstance(error, XybernError) else f"{type(error).__name__}: {error}"
    return visible(mask_text(told))[:500]
