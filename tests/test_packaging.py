"""What a user installs: each kind of distribution, in a new environment outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.packaging

UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--out-dir", folder, ROOT)  # the wheel is made from the sdist, which so is tested too
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package_and_never_depends_on_its_namesake(built):
    tracked = run("git", "ls-files", "xybern", "hooks", cwd=ROOT).stdout.split()
    with zipfile.ZipFile(built) as wheel:
        inside = {f"xybern/{name.removeprefix('xybern/')}" for name in tracked if not name.endswith(".pth")}
        assert inside | {"xybern.pth"} <= set(wheel.namelist())
        metadata = next(wheel.read(name) for name in wheel.namelist() if name.endswith("METADATA"))
    assert b"Requires-Dist: xybern" not in metadata


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_governs_the_example(built, source):
    run(*UV, "venv", "--python", sys.executable, "env")
    run(*UV, "pip", "install", "--python", "env", built if source == "wheel" else f"git+{ROOT.as_uri()}", "langchain")
    shutil.copytree(ROOT / "examples" / "incident", ".", dirs_exist_ok=True)
    xybern = Path("env/bin/xybern").absolute()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    shown = run(xybern, "run", "--enforce", "--wait", "0", "python", "app.py", env=environment).stdout
    assert ("blocked 203" in shown, "exported" in shown, "isolated" in shown) == (True, False, False)
    run(xybern, "charter", "init", "--template", "read-only", "another.yaml", env=environment)
    run(xybern, "ledger", "verify", env=environment)
    missing = subprocess.run([xybern, "serve"], capture_output=True, text=True, env=environment)
    assert (missing.returncode, "[server]" in missing.stderr) == (2, True)
