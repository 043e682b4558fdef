import collections
import dataclasses
import datetime
import decimal
import enum
import ipaddress
import pathlib
import random
import types
import uuid

import msgspec
import pydantic
import pytest
import sqlalchemy
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import orm

from xybern.values.form import (
    MAX_BYTES,
    MAX_VALUES,
    UNREADABLE,
    OverLimit,
    plain,
    require_few_values,
    snapshot,
    unreadable_parts,
)
from xybern.values.masking import mask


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


class Store(collections.abc.Mapping):
    def __len__(self):
        return 1

    def __iter__(self):
        raise SystemExit("listed")

    def __getitem__(self, key):
        raise SystemExit("loaded")


class LazyDict(dict):
    __getitem__ = Store.__getitem__


class LazyList(list):
    __iter__ = Store.__iter__


@pytest.mark.parametrize(
    "lazy", [Store(), LazyDict(a=1), LazyList([1]), types.MappingProxyType(Store()), collections.ChainMap(Store())]
)
def test_a_container_that_loads_its_items_is_unreadable(lazy):
    assert plain([lazy]) == [{UNREADABLE: type(lazy).__name__}]
    assert [part is lazy for part in unreadable_parts({"a": [1, lazy]})] == [True]


def test_an_orm_object_shows_what_is_loaded_and_neither_loads_nor_flushes():
    class Base(orm.MappedAsDataclass, orm.DeclarativeBase):
        pass

    class Item(Base):
        __tablename__ = "items"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        owner: orm.Mapped[int] = orm.mapped_column(sqlalchemy.ForeignKey("users.id"))

    class User(Base):
        __tablename__ = "users"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        password: orm.Mapped[str]
        items: orm.Mapped[list[Item]] = orm.relationship(init=False)

    engine, statements = sqlalchemy.create_engine("sqlite://"), []
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.execute(sqlalchemy.insert(User).values(id=1, password="swordfish"))
        user, row = session.get(User, 1), session.execute(sqlalchemy.select(User.id, User.password)).one()
        session.add(Item(1, 1))
        sqlalchemy.event.listen(engine, "before_cursor_execute", lambda *given: statements.append(given[2]))
        assert plain(user) == {"id": 1, "password": "swordfish", "items": {UNREADABLE: "not loaded"}}
        assert mask(user).password == mask(row).password == "[masked]"
        assert (statements, user.password, list(session.dirty)) == ([], "swordfish", [])
    engine.dispose()


def test_a_file_counts_as_its_length_and_its_text_can_be_judged():
    noise = random.Random(1).randbytes(100_000)
    form, encoded = snapshot({"file": noise + "DROP TABLE café".encode() + bytes(100_000)})
    assert len(encoded) < 210_000
    assert "DROP TABLE café" in form["file"]
    assert plain(noise + b"\xfe") != plain(noise + b"\xff")


def test_keys_that_look_alike_get_short_names_of_their_own():
    form, encoded = snapshot({object(): number for number in range(5000)})
    assert len(form) == 5000
    assert len(encoded) < 5000 * 50


def test_too_many_values_are_refused_before_they_are_copied_or_parsed():
    with pytest.raises(OverLimit, match="4,000,000 values"):
        snapshot({"a": [0] * MAX_VALUES})
    with pytest.raises(OverLimit, match="4,000,000 values"):
        require_few_values(b'["\\"",' + b"0," * MAX_VALUES + b"0]")
    require_few_values(b'["\\\\","\\"' + b"0," * MAX_VALUES + b'"]')


def nested(depth, width=1, value=1):
    for _ in range(depth):
        value = [value] * width
    return value


def test_the_limits_are_exact():
    assert len(snapshot({"a": "x" * (MAX_BYTES - 8)})[1]) == MAX_BYTES
    assert snapshot({"a": nested(63)})[0] == {"a": nested(63)}
    with pytest.raises(OverLimit, match="32 MiB"):
        snapshot({"a": "x" * (MAX_BYTES - 7)})
    with pytest.raises(OverLimit, match="64 levels"):
        snapshot({"a": nested(64)})


def test_shared_references_cannot_blow_up_the_copy():
    with pytest.raises(OverLimit):
        snapshot({"a": nested(50, width=2, value=["x" * 1000] * 100)})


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


@given(anything)
def test_any_value_encodes_and_reads_back_the_same(value):
    arguments, encoded = snapshot(value)
    assert msgspec.json.decode(encoded) == arguments
