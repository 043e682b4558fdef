"""This module reads HTTP's Retry-After header."""

import time
from email.utils import mktime_tz, parsedate_tz


def seconds_to_wait(value: str) -> float:
    """The value is a number of seconds or a date. Anything else asks for no wait."""
    try:
        if value.isdecimal():
            return float(value)
        date = parsedate_tz(value)
        return max(mktime_tz(date) - time.time(), 0.0) if date else 0.0
    except (ValueError, OverflowError):
        return 0.0
