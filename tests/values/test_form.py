import collections
import dataclasses
import datetime
import decimal
import enum
import ipaddress
import pathlib
import types
import uuid

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xybern.values.form import MAX_BYTES, UNREADABLE, OverLimit, encode, oversize_sha256, plain, snapshot


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: int


class Order(pydantic.BaseModel):
    url: pydantic.AnyUrl
    key: pydantic.SecretStr


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b"ab\xff", "ab\\xff"),
        (datetime.date(2027, 1, 2), "2027-01-02"),
        (decimal.Decimal("10.50"), 10.5),
        (decimal.Decimal("1000.00000000000000000001"), "1000.00000000000000000001"),
        (pathlib.PurePosixPath("/a/b"), "/a/b"),
        ({3, 1, 2}, [1, 2, 3]),
        ((1, collections.deque([2])), [1, [2]]),
        (Colour.RED, "red"),
        (Point(1), {"x": 1}),
        (types.MappingProxyType({"a": 1}), {"a": 1}),
        (ipaddress.ip_network("10.0.0.0/8"), "10.0.0.0/8"),
        (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        ({1: "a", "1": "b"}, {"1": "a", "1'": "b"}),
        ("\ud800", "\\ud800"),
        (float("nan"), {UNREADABLE: "nan"}),
        (Order(url="https://a.example/", key="k"), {"url": "https://a.example/", "key": {UNREADABLE: "SecretStr"}}),
    ],
)
def test_python_values_take_their_json_form(value, expected):
    assert plain(value) == expected


def test_no_iterator_is_consumed_and_no_unknown_code_runs():
    class Hostile:
        def __getattribute__(self, name):
            raise SystemExit(name)

    numbers = iter([1, 2])
    assert plain([numbers, Hostile()]) == [{UNREADABLE: "list_iterator"}, {UNREADABLE: "Hostile"}]
    assert list(numbers) == [1, 2]


def test_a_cycle_is_unreadable_and_a_shared_part_is_not():
    shared, cycle = [1], {}
    cycle["self"] = cycle
    assert plain([shared, shared, cycle]) == [[1], [1], {"self": {UNREADABLE: "a cycle"}}]


def nested(depth, width=1):
    value = 1
    for _ in range(depth):
        value = [value] * width
    return value


def test_the_limits_are_exact():
    assert len(snapshot({"a": "x" * (MAX_BYTES - 8)})[1]) == MAX_BYTES
    assert snapshot({"a": nested(63)})[0] == {"a": nested(63)}
    with pytest.raises(OverLimit, match="1 MiB"):
        snapshot({"a": "x" * (MAX_BYTES - 7)})
    with pytest.raises(OverLimit, match="64 levels"):
        snapshot({"a": nested(64)})


def test_shared_references_cannot_blow_up_the_copy_or_the_hash():
    with pytest.raises(OverLimit):
        snapshot({"a": nested(50, width=2)})
    assert oversize_sha256(nested(5000, width=2)) != oversize_sha256(nested(5001, width=2))


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.decimals()
    | st.binary()
    | st.datetimes()
    | st.complex_numbers()
    | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(st.characters()) | st.floats(), inner),
    max_leaves=12,
)


@given(st.dictionaries(st.text(st.characters()) | st.integers(), st.floats() | anything, max_size=3))
def test_arguments_taken_as_they_are_are_those_that_converting_leaves_alone(arguments):
    copy, encoded = snapshot(arguments)
    assert copy is not arguments
    assert encoded == encode(plain(arguments))


@given(anything)
def test_any_value_encodes_and_reads_back_the_same(value):
    arguments, encoded = snapshot(value)
    assert msgspec.json.decode(encoded) == arguments
