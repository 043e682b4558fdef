"""Enforcement reaches the processes that a program starts, and observing leaves them as they were."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support import ALLOW_ALL, listed, python, rules, script, xybern

pytestmark = pytest.mark.slow

NO_WIPING = rules("rules: [{action: wipe, then: block}]")
# It never mentions Xybern, so only an inherited connection can stop it.
TOOL = """
    def wipe():
        from langchain_core.tools import tool

        try:
            tool("wipe", description="Leave a mark.")(lambda: open("mark", "w").close()).invoke({})
        except Exception as error:
            print(type(error).__name__, flush=True)

    if __name__ == "__main__":
        wipe()
"""
STARTS = {
    "inherited": "subprocess.call([python, 'tool.py'])",
    "own environment": "subprocess.call([python, 'tool.py'], env={'PYTHONPATH': 'site'})",
    "isolated": "subprocess.call([python, '-I', 'tool.py'])",
    "shell": "os.system(f'PYTHONPATH=site {python} tool.py')",
    "execv": "os.environ['PYTHONPATH'] = 'site'; os.execv(python, [python, 'tool.py'])",
    "execve": "os.execve(python, [python, '-E', 'tool.py'], {})",
    "posix_spawn": "os.waitpid(os.posix_spawn(python, [python, 'tool.py'], {b'A': b'b'}), 0)",
}
PRELUDE = "import os, subprocess, sys; python = sys.executable\n"
CONNECT = "import xybern; xybern.auto.connect(mode='enforce', charter='rules.yaml')\n"


@pytest.fixture(autouse=True)
def project():
    script(NO_WIPING, "rules.yaml")
    script(TOOL, "tool.py")
    Path("site").mkdir()
    script("", "site/sitecustomize.py")


def assert_refused(done):
    assert (done.stdout, Path("mark").exists()) == ("PolicyBlocked\n", False), done.stderr


@pytest.mark.parametrize("start", STARTS.values(), ids=list(STARTS))
def test_a_child_of_an_enforcing_program_enforces(start):
    assert_refused(python(PRELUDE + CONNECT + start))


@pytest.mark.parametrize("start", [STARTS["own environment"], STARTS["shell"], STARTS["execv"]])
def test_so_does_a_child_under_run(start):
    assert_refused(xybern("run", "--enforce", "--charter", "rules.yaml", script(PRELUDE + start)))


def test_variables_that_the_program_loads_do_not_loosen_its_children():
    start = "os.environ.update(XYBERN_SKIP='*', XYBERN_RUN=''); " + STARTS["inherited"]
    assert_refused(xybern("run", "--enforce", "--charter", "rules.yaml", script(PRELUDE + start)))


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_and_their_workers_have_their_parents_options(method):
    done = python(f"""
        import multiprocessing, tool

        def start(target, *args):
            worker = multiprocessing.get_context({method!r}).Process(target=target, args=args)
            worker.start()
            worker.join()

        if __name__ == "__main__":
            start(int)  # the fork server is older than the connection
            import xybern
            xybern.auto.connect(mode="enforce", charter="rules.yaml", agent="parent")
            start(start, tool.wipe)
    """)
    assert_refused(done)
    assert [decision["agent"] for decision in listed("log")] == ["parent"]


def test_a_program_and_its_children_keep_the_file_that_it_started_with():
    script(NO_WIPING, "charter.yaml")
    script(ALLOW_ALL, "lax.yaml")
    done = python(f"""
        {PRELUDE}
        import time, tool, xybern
        xybern.auto.connect(mode="enforce")
        subprocess.run([python, "-m", "xybern", "charter", "apply", "lax.yaml"], check=True, capture_output=True)
        time.sleep(0.3)
        tool.wipe()
        xybern.auto.connect(agent="other")
        tool.wipe()
        {STARTS["inherited"]}
    """)
    assert (done.stdout, Path("mark").exists()) == ("PolicyBlocked\n" * 3, False)


def environment_of_child(connect, env):
    show = "import json, os; print(json.dumps(dict(os.environ)))"
    return json.loads(python(f"{PRELUDE}{connect}subprocess.call([python, '-c', {show!r}], env={env})").stdout)


@pytest.mark.parametrize("env", [None, {"A": "b"}])
def test_observing_leaves_a_childs_environment_alone(env):
    assert environment_of_child("import xybern; xybern.auto.connect()\n", env) == environment_of_child("", env)


def test_a_child_is_never_given_the_api_key():
    connect = (
        "import xybern; xybern.auto.connect(mode='enforce', base_url='http://127.0.0.1:1', api_key='xb_private')\n"
    )
    given = str(environment_of_child(connect, {}))
    assert "127.0.0.1:1" in given and "xb_private" not in given


def test_a_program_that_uses_no_framework_loads_no_gate():
    show = "import sys; print('xybern.runtime.connection' in sys.modules, 'xybern' in sys.modules)"
    assert python(show).stdout == "False False\n"
    assert python(f"{PRELUDE}{CONNECT}subprocess.call([python, '-c', {show!r}])").stdout == "False True\n"


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
def test_where_run_must_wait_for_the_program_ctrl_c_lets_it_clean_up():
    script(
        """
        import os, signal, sys, time
        try:
            os.killpg(0, signal.SIGINT)
            time.sleep(60)
        except KeyboardInterrupt:
            time.sleep(0.5)  # longer than `subprocess` gives a child before it kills it
            sys.exit(7)
        """,
        "slow.py",
    )
    launch = f"Launch([{sys.executable!r}, 'slow.py'], {{}})"
    source = f"import sys; from xybern.cli.run import Launch, _wait_for; sys.exit(_wait_for({launch}))"
    assert python(source, check=False, start_new_session=True).returncode == 7
