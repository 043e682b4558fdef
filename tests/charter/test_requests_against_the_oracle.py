"""Tests that read the user, the time or another argument agree with the slow evaluator, in both readings."""

from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from tests.charter import oracle
from tests.charter.support import from_data, seeded
from tests.charter.test_properties import NUMBERS, WORDS, json_values, one_of

TIMES = ["2027-03-01T10:00:00Z", "2027-03-01T10:00:00+02:00", "2027-03-06T23:30:00-01:00"]
paths = one_of(["args.x", "args.y", "args.x.y", "user.x", "user.y.x", "time"])
refs = st.fixed_dictionaries({"ref": paths})
comparisons = one_of(["gt", "ge", "lt", "le"])


def one_test(names, operands):
    return st.dictionaries(names, operands, min_size=1, max_size=1)


tests = st.one_of(
    one_test(one_of(["is", "in"]) | comparisons, refs),
    one_test(comparisons, one_of(TIMES)),
    one_test(st.just("count"), one_test(comparisons | st.just("is"), refs | st.integers(0, 3))),
    one_of([{"newer_than": "3h"}, {"during": "Mon,Sun 00:00-09:00"}]),
)
extras = st.fixed_dictionaries({}, optional={"shadow": st.booleans(), "until": one_of(["2027-02-28", "2027-03-01"])})
values = st.dictionaries(
    one_of("xy"), json_values(one_of([*WORDS, *NUMBERS, *TIMES * 3, None, True, oracle.UNREADABLE]))
)
requests = st.tuples(values, st.none() | values, one_of(TIMES))


@seeded
@given(paths, one_of(["", "?"]), tests, extras, st.lists(requests, min_size=6, max_size=6))
def test_each_clause_agrees(path, mark, test, extra, samples):
    rules = [{"action": key, key: {path + mark: test}, "then": "block", **extra} for key in ("when", "unless")]
    data = {"default": "allow", "agents": {}, "rules": rules}
    charter = from_data(**data)
    for arguments, attributes, time in samples:
        at = datetime.fromisoformat(time).astimezone(UTC)
        for action in ("when", "unless"):
            decision = charter.decide("a", action, arguments, attributes=attributes, at=at)
            assert decision.verdict == oracle.verdict(data, "a", action, arguments, attributes, at)
