"""Rules can name the MCP server that a tool is from."""

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tests.charter import oracle
from tests.charter.support import DOUBT, NO, YES, charter, from_data, readings, seeded
from xybern.charter.lint import warnings
from xybern.cli.charter import charter as command
from xybern.workspace.simulation.charter_tests import run_tests

SERVERS = [None, "", "billing", "Billing-EU", "billing_eu", "notes"]
names = st.lists(st.sampled_from(["billing", "billing.eu", "bill*", "*", "notes"]), min_size=1, max_size=2)
tests = names | st.fixed_dictionaries({"like": names}) | st.fixed_dictionaries({"exists": st.booleans()})
conditions = st.fixed_dictionaries({"server": tests})
rules = st.fixed_dictionaries(
    {"then": st.sampled_from(oracle.ORDER)}, optional={"server": names, "when": conditions, "unless": conditions}
)


@seeded
@given(st.lists(rules, min_size=1, max_size=2), st.sampled_from(oracle.ORDER[:3]))
def test_it_agrees_with_the_slow_evaluator(rules, default):
    data = {"default": default, "agents": {}, "rules": rules}
    loaded = from_data(**data)
    for server in SERVERS:
        assert loaded.decide("a", "t", {}, server=server).verdict == oracle.verdict(data, "a", "t", {}, server=server)


@pytest.mark.parametrize(("server", "answer"), [("My.Notes", YES), ("other", NO), (None, NO), ("", DOUBT)])
def test_only_a_server_with_no_known_name_is_in_doubt(server, answer):
    assert readings("my-notes", 0, "server", server=server) == answer


def test_a_charters_tests_and_explain_take_a_server(tmp_path):
    loaded = charter(
        "rules: [{server: 'bill*', then: block}]\n"
        "tests: [{action: void, server: billing, expect: block}, {action: void, expect: allow}]"
    )
    assert [result.passed for result in run_tests(loaded)] == [True, True]
    (file := tmp_path / "rules.yaml").write_text(loaded.text)
    said = CliRunner().invoke(command, ["explain", "void", "--server", "billing", "--charter", str(file)]).output
    assert said.startswith("block") and "when server like bill*: yes" in said


def test_check_warns_of_a_hosts_prefix_and_not_of_a_name_with_a_dot():
    [warning] = warnings(charter("rules: [{server: [mcp__billing], then: allow}]", "block"), {})
    assert "without `mcp__`" in warning
    assert not warnings(charter("rules: [{server: tools.example, then: allow}]", "block"), {})
