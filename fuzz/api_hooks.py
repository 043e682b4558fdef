"""Schemathesis loads these hooks for `fuzz.api`."""

from typing import Any

import schemathesis


@schemathesis.hook
def filter_failure(context: object, failure: Any, case: object, response: object) -> bool:
    """After many wrong keys the server answers 429 to the next, which refuses it as well as a 401 does."""
    return "got `429 Too Many Requests`" not in failure.message
