import copy
import json

from hypothesis import given
from hypothesis import strategies as st

from tests.charter import oracle
from tests.charter.support import from_data, seeded
from xybern.charter import Charter
from xybern.charter.checks import BINDERS, BUILDERS, TESTS
from xybern.exceptions import CharterError
from xybern.model.evaluation import STRICTNESS
from xybern.model.request import Request
from xybern.util.globs import GlobIndex, matcher
from xybern.values.form import unreadable

one_of = st.sampled_from
WORDS = ["a", "ab", " AB ", "b\na", "yes", "No", "1", "5.0", "1e1", "", "[", "[]", '["a", 5]', '[["ab"]]']
NUMBERS = [0, 1, 5, 5.0, 0.1, 10, -3]


def one_or_more(values):
    return values | st.lists(values, min_size=1, max_size=3)


def some_tests(operands, most):
    pairs = one_of(sorted(operands)).flatmap(lambda name: st.tuples(st.just(name), operands[name]))
    return st.lists(pairs, min_size=1, max_size=most).map(dict)


constants = one_or_more(one_of(["a", "AB", "no", "5", 1, 5, 0.1, True, False]))
ON_ELEMENTS = {
    "is": constants,
    "in": constants,
    "like": one_or_more(one_of(["a*", "*B", "?", "*a*", "b?a", "*", "5"])),
    "contains": one_or_more(one_of(["a", "B", "1"])),
    "matches": one_of(["a", "[a-z]+", "[0-9]"]),
    "longer_than": st.integers(0, 3),
    **dict.fromkeys(["gt", "ge", "lt", "le"], one_of(NUMBERS)),
}
ON_WHOLES = {"exists": st.booleans(), "has": constants}
PARSING = {
    "host": st.just(["a", "*.corp.example"]),
    "cidr": st.just(["10.0.0.0/8", "fd00::/8"]),
    "under": st.just("."),
    "in_prompt": st.booleans(),
    "command": st.just(["a", "git push"]),
    "sql": st.just("select"),
    "detect": st.just(["secret", "pii", "injection"]),
}
paths = st.builds(
    str.__add__, one_of(["args.x", "args.x", "args.y", "args.x.y", "args.x.y.x", "args"]), one_of(["", "?"])
)
actions = one_or_more(one_of(["*", "read", "READ_*", "*_file", "r??d*", "*a*", "write_file"]))
agents = one_of(["*", "lead", "billing *", "*_EU", "b*-*"])


def charters(tests):
    conditions = st.recursive(
        st.dictionaries(paths, tests, min_size=1, max_size=2),
        lambda inner: st.dictionaries(one_of(["any", "all"]), st.lists(inner, min_size=1, max_size=2), min_size=1),
        max_leaves=3,
    )
    optional = {"action": actions, "agent": one_or_more(agents), "when": conditions, "unless": conditions}
    rules = st.fixed_dictionaries({"then": one_of(oracle.ORDER)}, optional=optional)
    return st.fixed_dictionaries(
        {
            "default": one_of(oracle.ORDER[:3]),
            "agents": st.dictionaries(agents, st.fixed_dictionaries({"can": actions}), max_size=1),
            "rules": st.lists(rules, min_size=1, max_size=4),
        }
    )


def json_values(leaves):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(one_of("xy"), inner), max_leaves=5
    )


plain_tests = constants | some_tests(ON_ELEMENTS, 2) | some_tests(ON_WHOLES, 2)
any_tests = some_tests(ON_ELEMENTS | ON_WHOLES | PARSING, 2)
arguments = st.dictionaries(one_of("xy"), json_values(one_of([*WORDS, *NUMBERS, None, True, False, oracle.UNREADABLE])))
calls = st.tuples(one_of(["Lead", "billing-eu", "Billing_US"]), one_of(["read", "Read_File", "write_file"]), arguments)


@seeded
@given(charters(plain_tests), st.lists(calls, min_size=5, max_size=5))
def test_the_engine_agrees_with_the_oracle(data, calls):
    forwards, backwards = from_data(**data), from_data(**data | {"rules": data["rules"][::-1]})
    for call in calls:
        expected = oracle.verdict(data, *call)
        assert forwards.decide(*call).verdict == expected
        assert backwards.evaluate(Request(*call)).verdict == expected


@seeded
@given(paths, plain_tests, st.lists(arguments, min_size=8, max_size=8))
def test_each_clause_agrees_with_the_oracle_in_both_readings(path, tests, samples):
    rules = [{"action": key, key: {path: tests}, "then": "block"} for key in ("when", "unless")]
    data = {"default": "allow", "agents": {}, "rules": rules}
    charter = from_data(**data)
    for sample in samples:
        for action in ("when", "unless"):
            assert charter.decide("a", action, sample).verdict == oracle.verdict(data, "a", action, sample)


def spoiled(value):
    """Every copy of `value` with one part of it made unreadable."""
    if value is not None:  # in place of null, it would be a value that `exists`
        yield unreadable("object")
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for part in spoiled(value[key]):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


@seeded
@given(charters(any_tests), calls)
def test_making_a_value_unreadable_never_loosens_a_verdict(data, call):
    charter, (agent, action, arguments) = from_data(**data), call
    before = charter.evaluate(Request(agent, action, arguments, prompt="a 5")).verdict
    for changed in spoiled(arguments):
        after = charter.evaluate(Request(agent, action, changed, prompt="a 5")).verdict
        if (data["default"], before, after) != ("block", "block", "escalate"):  # see the next test
            assert STRICTNESS[after] >= STRICTNESS[before]


def test_a_rule_that_matches_in_doubt_asks_a_person_even_under_a_blocking_default():
    charter = from_data(default="block", rules=[{"when": {"args.x": {"gt": 5}}, "then": "escalate"}])
    assert [charter.decide("a", "b", {"x": x}).verdict for x in (9, 1, object())] == ["escalate", "block", "escalate"]


FRAGMENTS = [
    *"\"'`$(){}[]<>|&;:/\\@#*?~=,. \n\t\0%-",
    "é",
    "\U0010ffff",
    "\ud800",
    "a",
    "0",
    "sh -c ",
    "select ",
    "<<E",
    "xargs -I",
]
odd_values = json_values(
    st.lists(one_of(FRAGMENTS), max_size=12).map("".join)
    | st.text()
    | st.binary()
    | st.integers()
    | st.floats()
    | st.decimals()
    | st.dates()
    | st.frozensets(st.integers())
    | st.builds(object)
)
OPERANDS = dict.fromkeys(BUILDERS, "1") | {"exists": True, "in_prompt": True, "cidr": "10.0.0.0/8"}
OPERANDS |= {"host": "a.example", "sql": "select", "detect": ["secret", "pii", "injection"]}
OPERANDS |= {"reads": {"named": "a*"}, "writes": {"under": "."}, "deletes": {"named": ["./a", "!b"]}}
OPERANDS |= dict.fromkeys(BINDERS, "1h") | {"count": 1, "during": "Mon-Fri", "judge": "It is so", "gt": "2027-01-01"}
OPERANDS |= {"origin": ["prompt", "earlier"], "effect": "reads", "asked_for": True}
OPERANDS["either"] = {"host": "a.example", "gt": 1, "in_prompt": True}
EVERY_TEST = from_data(
    rules=[
        {key: {path: {name: operand}}, "then": "escalate"}
        for name, operand in OPERANDS.items()
        for key in ("when", "unless")
        for path in ("args", "args.x", "args.x.y?", "links?", "emails", "targets?", "paths")
    ],
    budgets=[{"sum": "args.x", "max": 5, "then": "escalate"}],
)


@seeded
@given(odd_values)
def test_no_test_raises_on_any_value(value):
    assert EVERY_TEST.decide("a", "b", {"x": value}).verdict == "escalate"


@seeded
@given(st.lists(st.text("ab*?[", min_size=1, max_size=6), max_size=6), st.text("ab[\n", max_size=7))
def test_globs_and_their_index_agree_with_the_oracle(patterns, name):
    index = GlobIndex()
    for number, pattern in enumerate(patterns):
        index.add(pattern, number)
    expected = {number for number, pattern in enumerate(patterns) if oracle.glob(pattern, name)}
    assert set().union(*index.find(name)) == expected
    assert {number for number, pattern in enumerate(patterns) if matcher(pattern)(name)} == expected


SECTIONS = ["agents", "actions", "rules", "budgets", "handoffs", "results", "tests"]
KEYS = [
    *TESTS,
    "ref",
    "until",
    "per",
    "then",
    "when",
    "any",
    "args.x",
    "risk",
    "session.did",
    "max",
    "sum",
    "to",
    "lend",
    "for",
    "steps",
    "args",
    "mask",
]


@seeded
@given(
    one_of(SECTIONS),
    st.recursive(
        one_of([None, "", "block", "args.x", "1e999", -1, True, "(", "\0"]),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(one_of(KEYS), inner, max_size=3),
    ),
)
def test_a_malformed_section_loads_or_names_its_lines(section, body):
    try:
        loaded = Charter.parse(json.dumps({"charter": 1, "default": "allow", section: body}), "f")
    except CharterError as error:
        assert all(line.startswith("f:1: ") for line in str(error).split("\n"))
    else:
        assert loaded.decide("a", "b", {}).verdict in STRICTNESS
