"""Hooks that do not fit, modules that only look like frameworks, and adapters from other packages."""

import json
import os
import textwrap
from pathlib import Path

import pytest

from tests.support import listed, python, rules, xybern

KIT = """
    class Tool:
        def __init__(self, name, function):
            self.name, self.function = name, function

        def call(self, arguments):
            return self.function(**arguments)
"""
ADAPTER = """
    from xybern.adapters import Adapter, Framework, Guard, ToolCall

    def read(tool, /, arguments):
        return ToolCall(tool.name, arguments)

    def canary(name, body):
        from kit.tools import Tool
        return Tool(name, body).call({})

    FRAMEWORK = Framework("kit", package="kit", distributions=("kit",), adapter=__name__)
    ADAPTER = Adapter(tested="kit 1.0", hooks=[Guard("kit.tools", "Tool.call", read)], canary=canary)
"""
CONNECT = "import sys; from xybern import auto; auto.connect(mode=sys.argv[1])\n"
PROGRAM = "from kit.tools import Tool; Tool('pay', lambda: print('ran')).call({})\n"


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """A framework, and a package with its adapter, installed."""
    files = {
        "kit/__init__.py": "",
        "kit/tools.py": KIT,
        "kit-1.0.dist-info/METADATA": "Name: kit\nVersion: 1.0\n",
        "kit_adapter.py": ADAPTER,
        "kit_adapter-1.0.dist-info/METADATA": "Name: kit-adapter\nVersion: 1.0\n",
        "kit_adapter-1.0.dist-info/entry_points.txt": "[xybern.adapters]\nkit = kit_adapter:FRAMEWORK\n",
    }
    for name, text in files.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / name).write_text(textwrap.dedent(text))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep if os.getenv("PYTHONPATH") else None)
    monkeypatch.setenv("XYBERN_FRAMEWORKS", "kit")
    Path("charter.yaml").write_text(rules("rules: [{action: pay, then: block}]"))
    return tmp_path / "site"


def test_an_outside_adapter_loads_through_its_entry_point(packages):
    done = python(CONNECT + PROGRAM, "enforce", check=False)
    assert (done.stdout, "pay was refused" in done.stderr, "kit 1.0" in done.stderr) == ("", True, True)
    assert any("canary tool was refused" in check["detail"] for check in listed("doctor"))


@pytest.mark.parametrize("imported_first", [False, True])
@pytest.mark.parametrize("release", ["drops the method", "renames a parameter", "drops the module"])
def test_a_hook_that_no_longer_fits_warns_observe_and_stops_enforce(packages, release, imported_first):
    program = PROGRAM
    if release == "drops the module":
        (packages / "kit/tools.py").rename(packages / "kit/moved.py")
        program = PROGRAM.replace("tools", "moved")
    else:
        old, new = ("call", "use") if release == "drops the method" else ("arguments", "values")
        (packages / "kit/tools.py").write_text(textwrap.dedent(KIT.replace(old, new)))
        program = PROGRAM.replace(old, new)
    source = program.split(";")[0] + "\n" + CONNECT + program if imported_first else CONNECT + program

    observed = python(source, "observe")
    assert (observed.stdout, "kit.tools.Tool.call no longer fits" in observed.stderr) == ("ran\n", True)
    enforced = python(source, "enforce", check=False)
    assert (enforced.stdout, "ConfigError" in enforced.stderr) == ("", True)
    doctor = xybern("doctor", "--json", check=False)
    gaps = [check["detail"] for check in map(json.loads, doctor.stdout.splitlines()) if check["state"] == "gap"]
    assert (doctor.returncode, "Tool.call" in gaps[0]) == (1, True)


def test_a_connect_that_a_misfit_stops_leaves_the_earlier_connection_working(packages):
    (packages / "kit/tools.py").write_text(textwrap.dedent(KIT.replace("call", "use")))
    done = python("""
        import kit.tools, os, xybern
        xybern.auto.connect(agent="first")
        home, os.environ["XYBERN_HOME"] = os.environ["XYBERN_HOME"], "other"
        try:
            xybern.auto.connect(mode="enforce", agent="second")
        except xybern.ConfigError:
            os.environ["XYBERN_HOME"] = home
            xybern.authorize("pay")
            print(xybern.auto.connect().mode)
    """)
    assert done.stdout == "observe\n"
    assert [(decision["agent"], decision["enforced"]) for decision in listed("log")] == [("first", False)]


def test_doctor_catches_a_hook_that_fits_but_is_bypassed(packages):
    (packages / "kit_adapter.py").write_text(textwrap.dedent(ADAPTER.replace(".call({})", ".function()")))
    doctor = xybern("doctor", check=False)
    assert (doctor.returncode, "should have been refused ran" in doctor.stdout) == (1, True)


def test_a_users_own_module_is_not_taken_for_the_framework(packages):
    Path("kit.py").write_text("mine = True\n")
    done = python(CONNECT + "import kit; print(kit.mine, type(kit.__loader__).__name__)", "enforce")
    assert (done.stdout, "warning" in done.stderr) == ("True SourceFileLoader\n", False)


def test_a_reloaded_module_is_governed_again(packages):
    reload = "import importlib, kit.tools; importlib.reload(kit.tools)\n"
    assert "pay was refused" in python(CONNECT + reload + PROGRAM, "enforce", check=False).stderr
