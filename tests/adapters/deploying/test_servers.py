"""Servers, workers and notebooks as they are really started. This folder runs only when it is named."""

import json
import os
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support import eventually, rules, script, xybern

TWO_LINES = 'from xybern import auto\nauto.connect(mode="enforce")\n'
NOTE = """
def note(name):
    with open("ran", "a") as ran:
        print(name, file=ran)
"""
TOOLS = (
    NOTE
    + """
import xybern

def act(name):
    xybern.protected(name)(note)(name)

act("loading")  # so that a server which forks does so with a journal and a database open
"""
)
DJANGO = """
from django.conf import settings
from django.core.management import execute_from_command_line
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, SECRET_KEY="test", ALLOWED_HOSTS=["*"])
urlpatterns = [path("<name>", lambda request, name: HttpResponse(act(name)))]
app = get_wsgi_application()
if __name__ == "__main__":
    execute_from_command_line()
"""
FASTAPI = """
from fastapi import FastAPI

app = FastAPI()
app.get("/{name}")(lambda name: act(name))
"""
CELERY = (
    NOTE
    + """
from celery import Celery, signals

app = Celery("soc", broker="filesystem://")
app.conf.worker_enable_remote_control = False
app.conf.broker_transport_options = {"data_folder_in": "queue", "data_folder_out": "queue", "polling_interval": 0.05}

for name in ("allowed", "forbidden", "rationed"):
    app.task(name=name)(note)
"""
)
GUNICORN = "gunicorn app:app --bind 127.0.0.1:{port} --workers 2 --max-requests 6"
SERVERS = {
    "gunicorn": (DJANGO, GUNICORN),
    "gunicorn --preload": (DJANGO, GUNICORN + " --preload"),
    "gunicorn with gevent": (DJANGO, "gunicorn app:app --bind 127.0.0.1:{port} --worker-class gevent"),
    "runserver": (DJANGO, "python app.py runserver 127.0.0.1:{port}"),
    "uvicorn --workers": (FASTAPI, "uvicorn app:app --port {port} --workers 2"),
}

each_way = pytest.mark.parametrize("way", ["xybern run", "two lines"])


@pytest.fixture(autouse=True)
def charter(home):
    Path("charter.yaml").write_text(
        rules("""
            rules: [{action: forbidden, then: block}]
            budgets: [{action: rationed, max: 5, per: workspace}]
        """)
    )


def ran():
    return Path("ran").read_text().split() if Path("ran").exists() else []


@contextmanager
def started(way, command):
    """Gives a function that waits for a condition, or for the program to die."""
    program, *arguments = command.split()
    launcher = [sys.executable, "-m", "xybern", "run", "--enforce"] if way == "xybern run" else []
    command = [*launcher, Path(sys.executable).with_name(program), *arguments]
    with open("output", "w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        yield lambda condition: eventually(lambda: process.poll() is not None or condition(), 120)
        process.terminate()
        process.wait(60)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(Path("output").read_text())
    assert "xybern  warning" not in Path("output").read_text()


def get(port, name):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/{name}"):
            return 200
    except urllib.error.HTTPError as error:
        return error.code


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@each_way
@pytest.mark.parametrize("server", SERVERS)
def test_every_worker_enforces_one_budget_and_loses_no_record(govern, way, server):
    source, command = SERVERS[server]
    script((TWO_LINES if way == "two lines" else "") + TOOLS + source)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with started(way, command.format(port=port)) as wait_until, ThreadPoolExecutor(4) as pool:
        wait_until(lambda: listening(port))
        statuses = list(pool.map(lambda name: get(port, name), ["allowed", "forbidden", "rationed"] * 8))

    assert [ran().count(name) for name in ("allowed", "forbidden", "rationed")] == [8, 0, 5]
    assert statuses.count(200) == 13
    log = govern.log()
    assert sorted(d.arguments["name"] for d in log if d.outcome == "ran") == sorted(ran())
    assert len([decision for decision in log if decision.verdict == "block"]) == 11


@pytest.mark.parametrize(
    ("way", "pool"),
    [("xybern run", "prefork"), ("two lines", "prefork"), ("two lines", "threads"), ("in each child", "prefork")],
)
def test_a_celery_worker_is_governed(govern, way, pool):
    in_each_child = "signals.worker_process_init.connect(connect := lambda **_: exec(" + repr(TWO_LINES) + "))"
    script(CELERY + {"two lines": TWO_LINES, "in each child": in_each_child}.get(way, ""))
    os.mkdir("queue")
    names = ["allowed", "forbidden", "rationed"] * 6
    queueing = (
        f"import app, xybern\nwith xybern.session(user='ana'):\n  for name in {names}: app.app.send_task(name, [name])"
    )
    subprocess.run([sys.executable, "-c", queueing], check=True)
    command = f"celery -A app worker --pool {pool} --concurrency 2 --max-tasks-per-child 4 --without-mingle"
    with started(way, command + " --without-gossip --prefetch-multiplier 0") as wait_until:
        wait_until(lambda: len(govern.log()) == len(names))

    assert [ran().count(name) for name in ("allowed", "forbidden", "rationed")] == [6, 0, 5]
    log = govern.log()
    assert (len({d.session for d in log}), len({(d.chain, d.user) for d in log})) == (len(names), 1)


@each_way
def test_a_notebook_is_governed_and_outlives_a_refusal(govern, way):
    cells = [TWO_LINES * (way == "two lines") + TOOLS, "act('forbidden')", "await xybern.aauthorize('awaited')"]
    program = script(f"""
        import json
        from jupyter_client.manager import start_new_kernel

        manager, client = start_new_kernel(startup_timeout=120)
        replies = [client.execute_interactive(cell, output_hook=id)["content"] for cell in {cells!r}]
        client.stop_channels()
        manager.shutdown_kernel()
        json.dump([reply.get("ename") for reply in replies], open("errors", "w"))
    """)
    folders = dict.fromkeys(("IPYTHONDIR", "JUPYTER_DATA_DIR"), os.path.abspath("jupyter"))
    if way == "xybern run":
        xybern("run", "--enforce", program, env=folders)
    else:
        subprocess.run([sys.executable, program], env=os.environ | folders, check=True, timeout=200)
    assert (json.loads(Path("errors").read_text()), ran()) == ([None, "PolicyBlocked", None], ["loading"])
    assert govern.verdicts() == [("loading", "allow"), ("forbidden", "block"), ("awaited", "allow")]
