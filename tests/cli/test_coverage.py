"""Nothing says that a program is governed unless it is."""

import pytest

from tests.support import python, rules, script, xybern

DECIDES = "import xybern; xybern.protected('ping')(lambda: None)()"
PROGRAMS = {
    "nothing": "pass",
    "itself": DECIDES,
    "a child": f"import subprocess, sys; subprocess.run([sys.executable, '-c', {DECIDES!r}], check=True)",
}


@pytest.mark.parametrize(("mode", "program"), [*(("enforce", program) for program in PROGRAMS), ("observe", "nothing")])
def test_an_enforcing_run_that_decided_nothing_ends_with_a_warning(mode, program):
    charter = script(rules(""), "rules.yaml")
    done = xybern("run", f"--{mode}", "--charter", charter, "python", script(PROGRAMS[program]))
    assert ("decided nothing" in done.stderr) == ((mode, program) == ("enforce", "nothing"))


def test_the_banner_tells_what_is_in_use_from_what_is_only_installed():
    banner = python("import langchain_core; from xybern import auto; print(auto.connect().summary())").stdout
    rows = {line[8:19].strip(): line for line in banner.splitlines()}
    assert ["langchain" in rows[label] for label in ("in use", "installed")] == [True, False]
    assert ["langgraph" in rows[label] for label in ("in use", "installed")] == [False, True]
    assert "decided in the reply" in rows["model calls"]


def test_doctor_fails_if_it_proved_nothing():
    done = xybern("doctor", check=False, env={"XYBERN_FRAMEWORKS": "temporal"})
    assert (done.returncode, "nothing was proved" in done.stdout) == (1, True)


def test_doctor_proves_model_calls_and_says_that_nothing_uses_them():
    report = xybern("doctor", env={"XYBERN_FRAMEWORKS": "models"}).stdout.partition("model calls through")[2]
    assert "a canary tool was refused" in report and "has seen no agent use it" in report


def test_a_dry_run_runs_no_tool_of_a_hand_written_loop():
    loop = "from xybern.model_calls import canary; canary.through('httpx', 'ping', lambda: print('it ran'))"
    done = xybern("agents", "python", script(loop))
    assert ("ping" in done.stdout, "it ran" in done.stderr) == (True, False)
    assert "it ran" in python(loop).stdout
