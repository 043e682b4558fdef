"""Dates and times are read from text here, in the forms of ISO 8601."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

Moment = date | datetime  # A date stands for its whole day, and a datetime always has a zone.

MOMENT_FORMS = "a date such as 2027-06-30, or a time such as 2027-06-30T17:00+02:00"

_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}.{0,20})?")
_YEARS = range(2, 9999)  # Outside these, a change of zone can overflow.


def as_moment(value: Any, zone: tzinfo = UTC) -> Moment | None:
    """A time that names no offset is read in `zone`."""
    if type(value) is not str or not _ISO.fullmatch(text := value.strip().upper()) or int(text[:4]) not in _YEARS:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.date() if ":" not in text else moment.replace(tzinfo=moment.tzinfo or zone)


def span(moment: Moment, zone: tzinfo = UTC) -> tuple[float, float]:
    """Give the first and the last instant of a moment, in seconds."""
    if isinstance(moment, datetime):
        return moment.timestamp(), moment.timestamp()
    following = datetime.combine(moment + timedelta(1), time(), zone)
    return datetime.combine(moment, time(), zone).timestamp(), following.timestamp() - 1e-6


def as_iso(seconds: float) -> str | None:
    """A request that was given no time has none."""
    return datetime.fromtimestamp(seconds, UTC).isoformat() if seconds else None
