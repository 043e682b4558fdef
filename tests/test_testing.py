"""`xybern.testing`, as a user's own test suite uses it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, rules, script
from tests.test_docs import blocks

pytestmark = pytest.mark.slow

DAILY = rules("budgets: [{action: refund, max: 1, per: workspace, window: 1d}]")


def pytest_passes(*options, **env):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_guides_tests_pass():
    page = ROOT / "docs/how-to/test-an-app.md"
    tutorial = ROOT / "docs/tutorial.md"
    script(blocks(tutorial, "python")[0], "shop.py")
    script(blocks(tutorial, "yaml")[0], "charter.yaml")
    for name, source in zip(["conftest.py", "test_shop.py"], blocks(page, "python"), strict=True):
        script(source, name)
    pytest_passes()


def test_each_test_has_its_own_budgets_and_the_apps_workspace_is_untouched(govern):
    Path("daily.yaml").write_text(DAILY)
    script('pytest_plugins = ["xybern.testing"]', "conftest.py")
    source = """
        import pytest, subprocess, sys, xybern
        xybern.auto.connect(mode="enforce", charter="daily.yaml")

        @pytest.mark.parametrize("turn", range(3))
        def test_refund(xybern_workspace, turn):
            xybern_workspace.use("daily.yaml")
            xybern.auto.connect(mode="observe", base_url="http://127.0.0.1:9", api_key="xb_production")
            xybern.authorize("refund")
            child = subprocess.run([sys.executable, "-c", "import xybern; xybern.authorize('refund')"])
            assert child.returncode == 1
            assert xybern_workspace.verdicts() == [("refund", "allow"), ("refund", "block")]

        def test_the_apps_own_connection_is_back():
            assert xybern.authorize("refund", {"real": True}).usage == "1 of 1 used"
    """
    script(source, "test_app.py")
    pytest_passes()
    assert [decision.arguments for decision in govern.decisions()] == [{"real": True}]
