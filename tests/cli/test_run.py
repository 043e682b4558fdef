import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support import listed, rules, script, xybern

pytestmark = pytest.mark.slow

PAY = "import xybern; xybern.authorize('pay'); print('paid')"


@pytest.fixture(autouse=True)
def charter():
    Path("charter.yaml").write_text(rules("rules: [{action: pay, then: block, reason: No paying}]"))


@pytest.mark.parametrize("command", [["python", "app.py"], ["app.py"], ["python", "-u", "-m", "app"], ["./tool"]])
def test_every_way_of_naming_a_program_is_governed(command):
    script(PAY)
    Path(script("#!/usr/bin/env python3\n" + PAY, "tool")).chmod(0o755)
    done = xybern("run", "--enforce", *command, check=False)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (3, "", False)
    assert [decision["agent"] for decision in listed("log")] == ["tool" if command == ["./tool"] else "app"]


def test_arguments_input_output_and_exit_code_pass_through():
    script("import sys; print(sys.argv[1:], input()); sys.exit(7)")
    done = xybern("run", "--quiet", "python", "app.py", "--enforce", "a b", input="typed", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, "['--enforce', 'a b'] typed\n", "")


def test_signals_pass_through():
    script("import time; print(flush=True); time.sleep(100)")
    with subprocess.Popen([sys.executable, "-m", "xybern", "run", "app.py"], stdout=-1) as running:
        running.stdout.readline()
        running.terminate()
        assert running.wait() == -signal.SIGTERM


def test_children_are_covered_wherever_they_start():
    script(f"""
        import multiprocessing, subprocess, sys
        def pay():
            exec({PAY!r})
        if __name__ == "__main__":
            print(subprocess.call([sys.executable, "-c", {PAY!r}], cwd="/"))
            child = multiprocessing.get_context("spawn").Process(target=pay)
            child.start()
            child.join()
    """)
    assert xybern("run", "--enforce", "app.py").stdout == "3\n"
    assert [(d["agent"], d["verdict"]) for d in listed("log")] == [("app", "block")] * 2


def test_the_program_cannot_loosen_it():
    script("{charter: 1, default: allow}", "lax.yaml")
    script("from xybern import auto; auto.connect(mode='observe', skip='*', charter='lax.yaml', agents='x');" + PAY)
    assert xybern("run", "--enforce", "app.py", check=False).returncode == 3


def test_nor_can_variables_that_it_loads():
    loaded = {"XYBERN_SKIP": "*", "XYBERN_MODE": "observe", "XYBERN_RUN": ""}
    script(f"import os; from xybern import auto; os.environ.update({loaded}); auto.connect();" + PAY)
    assert xybern("run", "--enforce", "app.py", check=False).returncode == 3


def test_the_environments_own_sitecustomize_still_runs():
    Path("site").mkdir()
    script("print('mine')", "site/sitecustomize.py")
    done = xybern("run", script(PAY), env={"PYTHONPATH": str(Path("site").absolute())})
    assert done.stdout.endswith("mine\npaid\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["python", "-I", "app.py"], "-I"),
        (["python", "-X", "utf8", "-uS", "app.py"], "-S"),
        (["sh", "-c", "python app.py"], "not a Python program"),
        (["bare/bin/python", "app.py"], "cannot attach"),
        (["nonesuch"], "no such command"),
        (["--wait", "soon", "app.py"], "soon"),
        (["--charter", "bad.yaml", "app.py"], "bad.yaml:2"),
    ],
)
def test_what_cannot_be_governed_never_starts(arguments, cause):
    script("print('ran')")
    script("charter: 1\ndefault: maybe\n", "bad.yaml")
    venv.create("bare", symlinks=True)
    done = xybern("run", *arguments, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_child_without_xybern_runs_scripts_but_no_framework():
    venv.create("bare", symlinks=True)
    script("", "langchain_core.py")
    script("""
        import subprocess
        source = "print('plain', flush=True); import langchain_core; print('ungoverned')"
        subprocess.call(["bare/bin/python", "-c", source])
    """)
    assert xybern("run", "--enforce", "app.py").stdout == "plain\n"
    assert xybern("run", "--observe", "app.py").stdout == "plain\nungoverned\n"
