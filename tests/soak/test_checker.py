"""The soak passes on the product as it is, and fails on each kind of bug that is planted in it."""

import os
import re
import sys
import tempfile

import pytest

from soak.bugs import BUGS
from tests.support import ROOT, python

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="The soak needs Linux")]

SOAK = "from soak.__main__ import main; main()"
NEED_SERVERS = ["key", "mode"]


def soak(folder, *options):
    environment = {"PYTHONPATH": str(ROOT), "TMPDIR": str(folder)}
    return python(SOAK, *options, env=environment, check=False)


def test_it_finds_nothing_wrong_through_every_fault_of_an_embedded_workspace(tmp_path):
    done = soak(tmp_path, "--embedded", "--actions", 3000, "--faults", 6)
    assert (done.returncode, "6 faults" in done.stdout, " 0 violations" in done.stdout) == (0, True, True), done
    assert not list(tmp_path.glob("xybern-soak-*"))


@pytest.mark.parametrize("bug", [bug for bug in BUGS if bug not in NEED_SERVERS])
def test_it_finds_a_planted_bug(tmp_path, bug):
    done = soak(tmp_path, "--embedded", "--actions", 5000, "--faults", 0, "--plant", bug)
    assert (done.returncode, f"VIOLATED {bug.partition('-')[0]}," in done.stdout) == (1, True), done


@pytest.mark.postgres
def test_it_finds_a_new_worker_that_only_observes_and_one_that_keeps_a_revoked_key():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # PostgreSQL runs as another user, who cannot enter pytest's folders.
        done = soak(folder, "--actions", 10_000, "--faults", 1, *(f"--plant={bug}" for bug in NEED_SERVERS))
    assert re.search(r"VIOLATED key.*\n  revoked-", done.stdout), done
    assert re.search(r"VIOLATED mode.*\n  newcomer-", done.stdout), done
