"""These are the tests of dates and times: `during`, `newer_than`, `older_than`, and comparisons."""

import operator
from datetime import UTC, datetime, tzinfo
from typing import Any

from xybern.charter.checks import Binder, Check, Operand
from xybern.charter.document import Node
from xybern.charter.logic import Truth
from xybern.charter.moments import Moment, as_iso, as_moment, span
from xybern.charter.reader import Reader, suggest
from xybern.values.labels import compiled

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_NUMBERS = {name: number for number, day in enumerate(_DAYS) for name in (day, day[:3])}
_MINUTES_A_DAY = 24 * 60
_CLOCK = r"([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])"
_PERIOD = rf"([a-z, -]*?) ?(?:{_CLOCK} ?- ?{_CLOCK})?"


def read_zone(node: Node, reader: Reader) -> tzinfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

    name = reader.text(node, "`zone`")
    if name.upper() in ("", "UTC"):
        return UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        advice = suggest(name, available_timezones(), "write it as `Europe/Berlin`, and install `tzdata` if that fails")
        reader.fault(node, f"there is no time zone `{name}`; {advice}")
        return UTC


def with_moment(test: str, bound: Moment, zone: tzinfo) -> Check:
    """A bound that is a date takes in its whole day. A value that is one is unknown if the bound falls inside it."""
    holds, (first, last) = getattr(operator, test), span(bound, zone)
    edge = first if test in ("lt", "ge") else last

    def check(value: Any) -> Truth:
        if (moment := as_moment(value, zone)) is None:
            return None
        at_start, at_end = (holds(instant, edge) for instant in span(moment, zone))
        return at_start if at_start == at_end else None

    return check


def age(operand: Operand) -> Binder:
    seconds = operand.reader.duration(operand.node, operand.what)
    test = "gt" if operand.test == "newer_than" else "lt"

    def at(now: float) -> Check:
        bound = as_moment(as_iso(now and max(1.0, now - seconds)))
        return with_moment(test, bound, operand.zone) if bound else lambda value: None

    return lambda request: at(request.time)


def during(operand: Operand) -> Check:
    zone, periods = operand.zone, [period for text in operand.texts() for period in _periods(text, operand)]

    def holds(day: int, minute: int) -> bool:
        return any((day * _MINUTES_A_DAY + minute - start) % (7 * _MINUTES_A_DAY) < length for start, length in periods)

    def check(value: Any) -> Truth:
        moment = as_moment(value, zone)
        if isinstance(moment, datetime):
            moment = moment.astimezone(zone)
            return holds(moment.weekday(), moment.hour * 60 + moment.minute)
        if moment is None:
            return None
        edges = {0, *(edge % _MINUTES_A_DAY for start, length in periods for edge in (start, start + length))}
        answers = {holds(moment.weekday(), edge) for edge in edges}
        return answers.pop() if len(answers) == 1 else None

    return check


def _periods(text: str, operand: Operand) -> list[tuple[int, int]]:
    """Give the minute of the week at which each begins, and its length. A night belongs to its first day."""
    match = compiled(_PERIOD).fullmatch(text.lower())
    days = match and (_days(match[1]) if match[1] else list(range(7)))
    start, end = 0, _MINUTES_A_DAY
    if match and match[2]:
        start, end = int(match[2]) * 60 + int(match[3]), int(match[4]) * 60 + int(match[5])
    if not days or start in (end, _MINUTES_A_DAY):
        operand.reject(text, "write days, hours or both, as in `Mon-Fri 09:00-17:00`, `Sat,Sun` or `22:00-06:00`")
        return []
    return [(day * _MINUTES_A_DAY + start, (end - start) % _MINUTES_A_DAY or _MINUTES_A_DAY) for day in days]


def _days(text: str) -> list[int]:
    days = []
    for part in text.split(","):
        ends = [_DAY_NUMBERS.get(name.strip(), -1) for name in part.split("-")]
        if -1 in ends or len(ends) > 2:
            return []
        days += [(ends[0] + ahead) % 7 for ahead in range((ends[-1] - ends[0]) % 7 + 1)]
    return days
