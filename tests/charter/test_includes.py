"""A Charter can include others, and cannot loosen them."""

import pickle

import pytest

from xybern.charter import Charter, lint
from xybern.charter.loosening import loosened
from xybern.exceptions import CharterError
from xybern.model.request import Request
from xybern.workspace.simulation.charter_tests import run_tests

HEAD = "charter: 1\ndefault: allow\n"
BASE = """\
rules:
  - {action: wipe, then: block}
budgets: [{action: pay, max: 0}]
handoffs: [{to: payer, from: lead}]
agents: {intern: {can: [read]}}
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, **files):
        for name, content in {"charter": HEAD + text, **files}.items():
            path = tmp_path / f"{name.replace('_', '/')}.yaml"
            path.parent.mkdir(exist_ok=True)
            path.write_text(content)
        return Charter.load(tmp_path / "charter.yaml")

    return write_and_load


def test_the_including_file_loosens_nothing(load):
    own = "rules: [{then: allow}]\nhandoffs: [{to: payer}]\nagents: {intern: {can: ['*']}}\n"
    charter = load(own + "include: [base.yaml]", base=BASE)
    for copy in (charter, Charter.parse(charter.text), pickle.loads(pickle.dumps(charter))):
        assert copy.decide("a", "wipe").rule == "line 2 of base.yaml"
        calls = [("a", "wipe"), ("a", "pay"), ("intern", "write"), ("a", "write")]
        assert [copy.decide(*call).verdict for call in calls] == ["block", "block", "block", "allow"]
        handoffs = [Request(source, "handoff", {}, target="payer") for source in ("triage", "lead")]
        assert [copy.evaluate(handoff).verdict for handoff in handoffs] == ["block", "allow"]


def test_the_strictest_default_applies_and_only_the_files_own_tests_run(load):
    base = "charter: 1\ndefault: escalate\ntests: [{action: t, expect: block}]"
    charter = load("include: base.yaml\ntests: [{action: t, expect: escalate}]", base=base)
    assert [result.passed for result in run_tests(charter)] == [True]


def test_paths_start_from_the_including_file_and_each_file_counts_once(load):
    files = {"org_a": "include: [b.yaml]", "org_b": "include: [a.yaml]\nrules: [{id: no, then: block}]"}
    assert load("include: [org/a.yaml, ./org/b.yaml]", **files).decide("a", "t").rule == "no"


@pytest.mark.parametrize(
    ("base", "message"),
    [
        (None, r"charter.yaml:3: base.yaml cannot be read"),
        ("rules:\n  - {then: blok}", r"base.yaml:2: .*did you mean `block`"),
        ("\n\nrules: [", r"base.yaml:\d: this is not valid YAML"),
        ("", r"base.yaml:1: .*empty"),
        ("include: charter.yaml", r"base.yaml:1: .*not itself"),
        ("budgets: [{id: cap, max: 1}]", r"base.yaml:1: the budget on line 4 is also called `cap`"),
    ],
)
def test_a_fault_names_its_own_file(load, base, message):
    with pytest.raises(CharterError, match=message):
        load("include: base.yaml\nbudgets: [{id: cap, max: 9}]", **({} if base is None else {"base": base}))


def test_a_warning_names_its_own_file(load, tmp_path):
    charter = load("include: base.yaml", base="rules:\n- {then: block, until: 2020-01-01}")
    assert lint.warnings(charter, {})[0].startswith(f"{tmp_path / 'base.yaml'}:2: ")


def test_a_text_never_makes_a_workspace_read_a_file(tmp_path):
    (tmp_path / "base.yaml").write_text(BASE)
    with pytest.raises(CharterError, match="not part of this text"):
        Charter.parse(f"{HEAD}include: {tmp_path / 'base.yaml'}", str(tmp_path / "charter.yaml"))


def test_what_a_change_loosens(load):
    old = Charter.parse(HEAD + BASE)
    assert loosened(old, load("include: base.yaml\nrules: [{action: x, then: block}]", base=BASE)) == []
    shadowed = Charter.parse(HEAD + BASE.replace("block", "block, shadow: true").replace("max: 0", "max: 5"))
    assert loosened(old, shadowed) == [
        "Removed or changed: the rule for wipe (line 4)",
        "Removed or changed: the budget for pay (line 5)",
    ]
    closed = Charter.parse("charter: 1\ndefault: block")
    assert loosened(closed, Charter.parse("charter: 1\ndefault: escalate\nrules: [{id: all, then: allow}]")) == [
        "The default goes from block to escalate",
        "New, and may permit more: the rule all (line 3)",
    ]
