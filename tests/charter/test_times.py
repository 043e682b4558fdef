"""Rules can read the decision's time, and dates and times in values."""

from datetime import UTC, date, datetime, timedelta

import pytest

from tests.charter.support import from_data, truth
from xybern.charter import lint
from xybern.exceptions import CharterError

OFFICE = "time: {during: Mon-Fri 09:00-17:00, zone: Europe/Berlin}"


@pytest.mark.parametrize(
    ("condition", "at", "expected"),
    [
        (OFFICE, "2027-03-01T08:00Z", True),
        (OFFICE, "2027-03-01T07:59:59Z", False),
        (OFFICE, "2027-03-01T16:00Z", False),
        (OFFICE, "2027-07-01T07:00Z", True),
        (OFFICE, "2027-03-06T12:00Z", False),
        ("time: {during: Fri 22:00-06:00}", "2027-03-06T05:59Z", True),
        ("time: {during: Fri 22:00-06:00}", "2027-03-05T05:59Z", False),
        ("time: {during: Sun 22:00-06:00}", "2027-03-01T01:00Z", True),
        ("time: {during: Fri-Mon}", "2027-03-01T23:59Z", True),
        ("time: {during: ['Sat,Sunday', 18:00-24:00]}", "2027-03-02T17:00Z", False),
        ("time: {le: 2027-06-30}", "2027-06-30T23:59:59Z", True),
        ("time: {le: 2027-06-30, zone: Asia/Tokyo}", "2027-06-30T15:00Z", False),
        ("time: {gt: '2027-06-30T12:00+02:00'}", "2027-06-30T10:01Z", True),
    ],
)
def test_the_time_of_the_decision(condition, at, expected):
    assert truth(condition, {}, at=at) is expected


@pytest.mark.parametrize(
    ("test", "value", "expected"),
    [
        ("newer_than: 24h", "2027-02-28T12:01Z", True),
        ("newer_than: 24h", datetime(2027, 2, 28, 11, tzinfo=UTC), False),
        ("newer_than: 24h", "2027-02-28", None),
        ("newer_than: 24h", date(2027, 3, 1), True),
        ("newer_than: 24h, zone: America/New_York", "2027-02-28 08:00:00", True),
        ("newer_than: 24h", "yesterday", None),
        ("newer_than: 24h", 1803902400, None),
        ("older_than: 1w", "2027-01-01", True),
        ("older_than: 999999999w", "2027-01-01", False),
        ("either: {newer_than: 1h, is: never}", "never", True),
        ("gt: {ref: time}", "2027-03-02", True),
        ("ge: 2027-03-01", "2027-03-01", True),
        ("gt: 2027-03-01", "2027-03-01", False),
        ("lt: 2027-03-01", "2027-02-30", None),
        ("lt: 2027-03-01, zone: Asia/Tokyo", "0001-01-01", None),
        ("during: Mon-Fri", "2027-03-06", False),
        ("during: Mon 09:00-17:00", "2027-03-01", None),
    ],
)
def test_a_time_in_a_value(test, value, expected):
    assert truth(f"args.t: {{{test}}}", {"t": value}, at="2027-03-01T12:00Z") is expected


@pytest.mark.parametrize(
    ("then", "default"), [("block", "allow"), ("allow", "block")], ids=["a restriction", "an exception"]
)
def test_a_rule_lapses_after_its_last_day(then, default):
    charter = from_data(default=default, rules=[{"then": then, "until": "2027-06-30"}])
    times = datetime(2027, 6, 30, 23, 59, tzinfo=UTC), datetime(2027, 7, 1, tzinfo=UTC)
    assert [charter.decide("a", "t", at=at).verdict for at in times] == [then, default]


@pytest.mark.parametrize(("days", "warning"), [(-2, ["has lapsed"]), (5, ["lapses within"]), (40, [])])
def test_check_warns_of_a_lapse(days, warning):
    until = (datetime.now(UTC) + timedelta(days)).date().isoformat()
    found = lint.warnings(from_data(rules=[{"then": "block", "until": until}]), {})
    assert all(part in line for part, line in zip(warning, found, strict=True))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"until": "30/06/2027"}, "a date such as"),
        ({"when": {"time": {"lt": "2027-13-01"}}}, "a date such as"),
        ({"when": {"time": {"during": "weekdays"}}}, "write days, hours or both"),
        ({"when": {"time": {"during": "09:00-09:00"}}}, "write days, hours or both"),
        ({"when": {"time": {"during": "Mon", "zone": "Europe/Berln"}}}, "did you mean `Europe/Berlin`"),
        ({"when": {"time": {"during": "Mon", "zone": "../x"}}}, "no time zone"),
        ({"when": {"time": {"zone": "UTC"}}}, "no test by itself"),
    ],
)
def test_a_wrong_time_is_a_fault(rule, message):
    with pytest.raises(CharterError, match=message):
        from_data(rules=[{"then": "block", **rule}])
