"""The fuzzers run seldom, so their targets are kept working here, on their own examples."""

import pytest

from fuzz import __main__ as command
from fuzz import targets


def test_the_command_runs_every_target():
    assert set(command.TARGETS) == {*targets.TARGETS, "api"}


@pytest.mark.parametrize("name", targets.TARGETS)
def test_a_target_holds_on_its_examples(name):
    target = targets.TARGETS[name]()
    assert target.examples
    for example in target.examples:
        target.check(example)
