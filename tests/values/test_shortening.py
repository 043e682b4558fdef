import hashlib

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xybern.model.record import content_of
from xybern.values.form import UNREADABLE, encode
from xybern.values.shortening import MAX_STORED, is_shortened, shortened

LONG = st.builds(lambda text, times: text * times, st.text(max_size=3), st.integers(0, 3000))
VALUES = st.recursive(
    LONG | st.integers(),
    lambda inner: (
        st.builds(lambda items, times: items * times, st.lists(inner, max_size=3), st.integers(1, 9))
        | st.dictionaries(LONG, inner, max_size=4)
    ),
    max_leaves=8,
)


@given(st.dictionaries(LONG, VALUES, max_size=6))
def test_whatever_is_too_long_fits_and_says_that_it_was_cut(arguments):
    if len(encode(arguments)) > 4000:
        encoded = encode(shortened(arguments, 4000))
        assert len(encoded) <= 4000
        assert is_shortened(encoded)


@pytest.mark.parametrize(
    "large", ["é\n" * 600_000, [{"n": n} for n in range(120_000)], {f"k{n}": n for n in range(90_000)}], ids=type
)
def test_short_arguments_stay_whole_beside_a_long_one_with_a_digest_of_all(large):
    arguments = {"path": "/tmp/report", "data": large, "password": "swordfish"}
    content = content_of(arguments, encode(arguments), None)
    kept = msgspec.json.decode(content.arguments)
    assert len(content.arguments) <= MAX_STORED
    assert (kept["path"], kept["password"]) == ("/tmp/report", "[masked]")
    assert UNREADABLE in (kept["data"][-1] if type(large) is list else kept["data"])
    assert content.digest_of_arguments() == hashlib.sha256(encode(arguments | {"password": "[masked]"})).hexdigest()


def test_a_cut_leaves_no_part_of_a_credential():
    arguments = {"text": ("gh" + "p_" + "Zq7Lm2Xv9" * 4 + " and so on " * 20) * 8000}
    assert b"Zq7" not in bytes(content_of(arguments, encode(arguments), None).arguments)
