"""The soak passes on the product as it is, and fails on each kind of bug that is planted in it."""

import re
import sys

import pytest

from soak.bugs import BUGS
from tests.support import ROOT, python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The soak needs Linux")

SOAK = "from soak.__main__ import main; main()"


def soak(tmp_path, *options):
    environment = {"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)}
    return python(SOAK, "--embedded", "--actions", 3000, *options, env=environment, check=False)


def test_it_finds_nothing_wrong_through_every_fault_of_an_embedded_workspace(tmp_path):
    done = soak(tmp_path, "--faults", 6)
    assert (done.returncode, "6 faults" in done.stdout, " 0 violations" in done.stdout) == (0, True, True), done
    assert not list(tmp_path.glob("xybern-soak-*"))


@pytest.mark.parametrize("bug", BUGS)
def test_it_finds_a_planted_bug(tmp_path, bug):
    done = soak(tmp_path, "--faults", 0, "--plant", bug)
    assert (done.returncode, re.findall(r"VIOLATED (\w+)", done.stdout)) == (1, [bug.partition("-")[0]]), done
