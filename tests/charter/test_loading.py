import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

import xybern.charter
from tests.charter.support import charter
from xybern.charter import Charter, loader, own_tests
from xybern.charter.checks import TESTS
from xybern.exceptions import CharterError

PACKAGE = Path(xybern.charter.__file__).parent
SCHEMA = json.loads((PACKAGE / "schema.json").read_text())


def rule(condition):
    return f"rules: [{{when: {condition}, then: block}}]"


# Faults of shape, which the schema for editors sees too.
SHAPE_FAULTS = [
    ("rule: []", "did you mean `rules`?"),
    ("rules: {then: block}", "should be a list"),
    ("rules: [block]", "should be a mapping"),
    ("rules: [{action: a}]", "needs `then`"),
    ("rules: [{then: blok}]", "did you mean `block`?"),
    ("rules: [{then: deny}]", "did you mean `block`?"),
    ("rules: [{action: , then: allow}]", "`action` is empty"),
    ("rules: [{action: [], then: block}]", "empty list"),
    ("rules: [{then: escalate, approvers: 0}]", "1 or more"),
    ("rules: [{then: escalate, expires: 2}]", "a length of time"),
    (rule("{}"), "empty condition"),
    (rule("null"), "empty condition"),
    (rule("{any: []}"), "empty condition"),
    (rule("{any: {args.a: 1}}"), "should be a list"),
    (rule("{args.a: {}}"), "has no test"),
    (rule("{args.a: null}"), "exists: false"),
    (rule("{args.a: {gte: 1}}"), "did you mean `ge`?"),
    (rule("{args.a: {gt: '1,000'}}"), "should be a number"),
    (rule("{args.a: {in: [[1]]}}"), "a value or a list"),
    (rule("{args.a: {exists: maybe}}"), "`true` or `false`"),
    (rule("{args.a: {like: ''}}"), "should be text"),
    (rule("{amount: 1}"), "write `args.amount`"),
    (rule("{arg.amount: 1}"), "did you mean `args.amount`?"),
    (rule("{'args.a[0]': 1}"), "is not a path"),
    (rule("{session.label: {has: a}}"), "did you mean `session.labels`?"),
    (rule("{session.did: a}"), "has:"),
    ("agents: {a: {}}", "needs `can`"),
    ("actions: {a: {risk: severe}}", "`low`, `medium`, `high`"),
    ("budgets: [{per: agent}]", "needs `max`"),
    ("budgets: [{max: 1, then: allow}]", "cannot be `allow`"),
    ("budgets: [{max: 1, window: 1M}]", "a length of time"),
    ("budgets: [{max: 1, sum: amount}]", "such as `args.amount`"),
    ("handoffs: [{from: a}]", "needs `to`"),
    ("handoffs: [{to: a, lend: {max_actions: 1}}]", "needs `actions`"),
    ("results: [{action: a}]", "changes nothing"),
    ("tests: [{action: a}]", "needs `expect`"),
    ("tests: [{action: a, to: b, expect: allow}]", "either `action` or `to`"),
    ("tests: [{steps: []}]", "`steps` is empty"),
]
OTHER_FAULTS = [
    ("default: block", "repeated from line 2"),
    ("rules: [{id: a, then: block}, {id: a, then: block}]", "also called `a`"),
    ("rules: [{then: block, approvers: 2}]", "only goes with `then: escalate`"),
    ("rules: [{action: 'a, b', then: block}]", "write `[a, b]`"),
    ("rules: [{action: *_file, then: block}]", "needs quotes"),
    ("rules: [{action: *.x, then: block}]", "needs quotes"),
    ("rules: [{action: !secret x, then: block}]", "YAML tag"),
    ("rules: [{action: \u201crefund\u201d, then: block}]", "curly quotes"),
    ("```", "Markdown fence"),
    ("\trules: []", "spaces, not tabs"),
    ("rules: \x07", "U+0007"),
    ("rules: &loop [*loop]", "alias of nothing"),
    ("rules: " + "[" * 150 + "]" * 150, "levels deep"),
    ("a: [&a0 [x]" + "".join(f", &a{n + 1} [*a{n}, *a{n}, *a{n}]" for n in range(40)) + "]", "aliases repeat"),
    ("--- {a: b}", "second YAML document"),
    (rule("{args.a: {matches: '(?=a)'}}"), "RE2"),
    (rule("{args.a: {host: 'https://a.example'}}"), "a host alone"),
    (rule("{args.a: {cidr: 10.0.0.1/8}}"), "host bits"),
    (rule("{args.a: {under: /srv/*}}"), "no wildcard"),
    (rule("{args.a: {command: 'rm; ls'}}"), "plain words"),
    (rule("{args.a: {sql: selct}}"), "did you mean `select`?"),
    (rule("{args.a: {detect: secrets}}"), "did you mean `secret`?"),
    (rule("{risk: hihg}"), "did you mean `high`?"),
    ("budgets: [{max: 1.5}]", "whole number"),
    ("budgets: [{max: -1, sum: args.a}]", "0 or more"),
]


@pytest.mark.parametrize(("body", "advice"), SHAPE_FAULTS + OTHER_FAULTS, ids=lambda text: text[:50])
def test_a_fault_has_its_line_and_advice(body, advice):
    with pytest.raises(CharterError) as caught:
        charter(body)
    (message,) = str(caught.value).split("\n")
    assert message.startswith("charter:3: ") and advice in message


@pytest.mark.parametrize("body", [body for body, _ in SHAPE_FAULTS])
def test_the_schema_rejects_what_the_loader_does(body):
    assert not jsonschema.Draft7Validator(SCHEMA).is_valid(yaml.safe_load(f"charter: 1\ndefault: allow\n{body}"))


@pytest.mark.parametrize(
    "path", [PACKAGE / "templates/starter.yaml", Path(__file__).with_name("cases") / "meaning.yaml"]
)
def test_the_schema_accepts_what_the_loader_does(path):
    assert list(jsonschema.Draft7Validator(SCHEMA).iter_errors(yaml.safe_load(path.read_text()))) == []


def test_the_schema_and_the_loader_know_the_same_keys():
    parts = SCHEMA["definitions"]
    names = ["agent", "action", "rule", "budget", "handoff", "grant", "result", "model", "tests", "step"]
    expected = [*loader.KEYS.values(), TESTS, own_tests.STEP_KEYS]
    assert [set(part["properties"]) for part in [SCHEMA, *map(parts.get, names)]] == list(map(set, expected))


def test_all_faults_come_at_once_in_order():
    with pytest.raises(CharterError) as caught:
        Charter.parse("charter: 2\nrules:\n- then: nope\n\n- then: block\n  when:\n    args.a: {big: 1}\n", "f.yaml")
    assert [line.split(": ")[0] for line in str(caught.value).split("\n")] == [f"f.yaml:{n}" for n in (1, 1, 3, 7)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"# soon\n", "empty"),
        (b"- a", "mapping"),
        (b"a: 1\n# caf\xe9", ":2: this is not UTF-8"),
        (None, "cannot be read"),
    ],
)
def test_a_file_that_holds_no_charter(content, message, tmp_path):
    if content is not None:
        (tmp_path / "c.yaml").write_bytes(content)
    with pytest.raises(CharterError, match=message):
        Charter.load(tmp_path / "c.yaml")


TEXT = "charter: 1\ndefault: allow\nrules:\n  - when: {args.a: 😀}\n    then: block\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("block", "Block"),
        TEXT + "    reason:\n",
        f"---\n{TEXT}budgets:\n...\n",
        TEXT.replace("then: block", "<<: {then: block}"),
        json.dumps(yaml.safe_load(TEXT), indent="\t"),
        json.dumps(yaml.safe_load(TEXT), separators=(",", ":")),
    ],
)
def test_a_file_loads_as_people_save_it(text, tmp_path):
    (tmp_path / "c.yaml").write_bytes(text.encode())
    for loaded in (Charter.load(tmp_path / "c.yaml"), Charter.parse(text)):
        assert [loaded.decide("a", "b", {"a": value}).verdict for value in "😀x"] == ["block", "allow"]


def test_tests_keep_values_as_typed():
    (test,) = charter(
        "tests:\n- {user: ana, agent: a, steps: [{to: b, expect: allow},\n"
        "   {agent: b, on_behalf_of: a, action: c, args: {x: [NO, 0123, 1.5, '2', true, ~]}, expect: Block}]}"
    ).tests
    handoff, call = test.steps
    assert (test.user, handoff.agent, handoff.target, call.on_behalf_of, call.line) == ("ana", "a", "b", "a", 5)
    assert call.arguments == {"x": ["NO", "0123", 1.5, "2", True, None]}


def test_a_small_charter_imports_nothing_heavy():
    starter = str(PACKAGE / "templates/starter.yaml")
    code = f"import sys, xybern.charter as c; c.Charter.load({starter!r}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"re2", "xybern.charter.shell", "sqlglot", "difflib", "importlib.metadata"}.isdisjoint(modules)


def test_the_reference_page_opens_with_a_charter_that_works():
    page = (Path(__file__).parents[2] / "docs/charter.md").read_text()
    text = page.split("```yaml\n")[1].split("```")[0]
    loaded = Charter.parse(text)
    steps = [step for test in loaded.tests for step in test.steps]
    assert [loaded.decide(s.agent, s.action, s.arguments).verdict for s in steps] == ["allow", "escalate"]
    jsonschema.validate(yaml.safe_load(text), SCHEMA)
