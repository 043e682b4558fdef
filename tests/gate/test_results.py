"""`results`, on what protected functions return and raise."""

import asyncio
import collections
import dataclasses
import functools
import pickle
import sqlite3
import subprocess
import traceback
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import attrs
import msgspec
import pydantic
import pytest

import xybern
from tests.support import eventually, rules

MASKING = rules("results: [{mask: secret}]")
S = "Tr0ub4dor-and-3"
URL = f"postgres://shop:{S}@db.example/stock"


@xybern.protected
def tool(make):
    return make()


def raising(error):
    raise error


@dataclasses.dataclass(frozen=True, slots=True)
class Data:
    password: str


@attrs.frozen
class Attrs:
    password: str


class Model(pydantic.BaseModel, extra="allow"):
    port: int = 1


class Struct(msgspec.Struct, frozen=True):
    password: str


class Plain:
    def __init__(self, password):
        self.password = password


def row(password):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute("SELECT 1 AS id, 2 AS id, ? AS password", [password]).fetchone()


MAPPINGS = [dict, collections.OrderedDict, collections.UserDict, collections.Counter]
MAPPINGS += [lambda **fields: types.MappingProxyType(fields), lambda **fields: collections.ChainMap({}, fields), row]
OBJECTS = [Data, Attrs, Model, Struct, Plain, types.SimpleNamespace, collections.namedtuple("Pair", "password")]


@pytest.mark.parametrize("make", MAPPINGS + OBJECTS)
def test_a_key_marks_a_credential_in_any_container_which_keeps_its_type(govern, make):
    govern(MASKING)
    original, harmless = make(password=S), make(password="")
    [masked] = tool(lambda: collections.deque([original]))
    read = (lambda value: value["password"]) if make in MAPPINGS else (lambda value: value.password)
    assert (type(masked), read(masked), read(original)) == (type(original), "[masked]", S)
    assert tool(lambda: harmless) is harmless


def test_what_is_yet_to_come_is_masked_as_it_comes(govern):
    govern(MASKING)

    async def fetch():
        return {"password": S}

    async def stream():
        yield URL

    async def main():
        decorated = xybern.protected(functools.wraps(fetch)(lambda: fetch()))
        task = tool(lambda: asyncio.ensure_future(fetch()))
        return [await decorated(), await task, *[item async for item in tool(stream)]]

    with ThreadPoolExecutor(1) as pool:
        seen = [*asyncio.run(main()), *tool(lambda: map(str, [URL])), tool(lambda: pool.submit(str, URL)).result()]
    assert [S not in str(one) and "[masked]" in str(one) for one in seen] == [True] * 5


class Store(collections.abc.Mapping):
    __iter__ = __len__ = __getitem__ = __repr__ = lambda *_: pytest.fail("it was read")


def looped():
    loop = [URL]
    loop.append(loop)
    return loop


@pytest.mark.faulty
@pytest.mark.parametrize(("make", "why"), [(Store, "items of a Store cannot be read"), (looped, "contains itself")])
def test_a_result_that_cannot_be_walked_is_withheld(govern, make, why):
    govern(MASKING)
    with pytest.raises(xybern.XybernUnavailable, match=why):
        tool(make)


def test_an_object_that_shows_a_credential_gives_way_to_its_masked_text(govern):
    govern(MASKING)
    assert tool(type("Pool", (), {"__str__": lambda _: URL})) == URL.replace(S, "[masked]")


def test_observing_changes_and_reads_nothing_but_says_what_it_would_do(govern):
    govern(MASKING, mode="observe")
    results = [Store(), iter([URL]), {"password": S}]
    assert all(tool(lambda result=result: result) is result for result in results)
    with pytest.raises(OSError, match=S):
        tool(lambda: raising(OSError(URL)))
    assert eventually(lambda: all(decision.outcome for decision in govern.log()))
    assert [decision.result_filtered for decision in govern.log()][:3] == [False, False, True]


class Custom(Exception):
    def __init__(self, *, peer):
        self._peer = types.SimpleNamespace(url=peer)

    def __str__(self):
        return f"no answer from {self._peer.url}"


def chained():
    error = RuntimeError("it failed")
    error.__cause__ = Custom(peer=URL)
    error.add_note(URL)
    return error


def invalid():
    with pytest.raises(pydantic.ValidationError) as raised:
        Model(port=f"u://a:{S}@b")
    return raised.value


@pytest.mark.parametrize(
    "make",
    [
        lambda: KeyError({"password": S}),
        lambda: ConnectionRefusedError(111, "refused", URL),
        lambda: subprocess.CalledProcessError(1, ["mysql", f"-p{S}"], stderr=URL.encode()),
        lambda: ExceptionGroup("several", [ValueError(URL), Custom(peer=URL)]),
        lambda: Custom(peer=URL),
        chained,
        invalid,
    ],
)
def test_an_error_is_masked_and_can_still_be_caught(govern, make):
    govern(MASKING)
    with pytest.raises(type(error := make())) as raised:
        tool(lambda: raising(error))
    shown = [*traceback.format_exception(raised.value), repr(raised.value), getattr(raised.value, "stderr", "")]
    assert S not in str(shown)
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), type(error))


def test_errors_are_masked_from_coroutines_and_streams_too(govern):
    govern(MASKING)

    async def fetch():
        raise Custom(peer=URL)

    def stream():
        yield raising(Custom(peer=URL))

    runs = [lambda: asyncio.run(xybern.protected(fetch)()), lambda: asyncio.run(tool(fetch))]
    for run in [*runs, lambda: list(xybern.protected(stream)()), lambda: list(tool(stream))]:
        with pytest.raises(Custom, match=r"shop:\[masked]@"):
            run()
