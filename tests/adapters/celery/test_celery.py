from contextlib import contextmanager
from uuid import uuid4

import pytest
from celery import Task, chain, chord, signals
from celery.contrib.testing.worker import start_worker

import xybern
from tests.adapters.celery.driver import app_of
from tests.adapters.scenario import DROP, IP
from tests.support import python, rules
from xybern import PolicyBlocked
from xybern.adapters import AgentRun
from xybern.adapters.web.requests import served
from xybern.gate.blocks import WebRequest
from xybern.gate.gate import InterceptionPoint
from xybern.gate.instrument.wrappers import guarded

NO_EXPORT = rules("rules: [{action: export_logs, then: block, reason: Logs stay home}]")
ONLY_THE_LEAD = rules("handoffs: [{to: responder, from: [lead], lend: {actions: [block_ip]}}]")


@contextmanager
def worker(app):
    app.conf.update(task_default_queue=uuid4().hex, worker_hijack_root_logger=False, result_chord_retry_interval=0.05)
    with start_worker(app, perform_ping_check=False, shutdown_timeout=60):
        yield app.tasks


def outcome(result):
    return result.get(timeout=60, interval=0.02, propagate=False, disable_sync_subtasks=False)


def as_agent(name, work):
    """Stands for a run in any agent framework."""
    return guarded(work, InterceptionPoint(lambda: AgentRun(name)))()


@pytest.mark.parametrize("way", ["call", "run", "apply", "delay", "signature", "starmap"])
def test_every_way_of_starting_a_task_is_decided_once(govern, tools, way):
    govern(NO_EXPORT, on_refusal="tell")
    app = app_of(*tools.all, task_always_eager=True)
    task = app.tasks["export_logs"]
    ways = {
        "call": task,
        "run": task.run,
        "apply": lambda to: task.apply((to,)).get(),
        "delay": lambda to: task.delay(to).get(),
        "signature": lambda to: task.s(to)(),
        "starmap": lambda to: app.tasks["celery.starmap"].apply(kwargs={"task": task.s(), "it": [(to,)]}).get(),
    }
    with pytest.raises(PolicyBlocked):
        ways[way](DROP["destination"])
    assert (tools.ran, [decision.arguments for decision in govern.log()]) == ([], [DROP])


@pytest.mark.parametrize("method", ["run", "__call__"])
@pytest.mark.parametrize("registered", [True, False])
def test_a_task_class_is_governed(govern, tools, method, registered):
    govern(NO_EXPORT)
    kind = type("Export", (Task,), {"name": "export_logs", method: lambda self, to: tools.ran.append(to)})
    task = app_of().register_task(kind())
    with pytest.raises(PolicyBlocked):
        task.apply(("away",)).get() if registered else kind()("away")
    assert (tools.ran, [decision.arguments for decision in govern.log()]) == ([], [{"to": "away"}])


def test_a_name_like_celerys_own_is_no_way_round(govern, tools):
    govern(rules("rules: [{action: 'celery.*', then: block}]"))
    with pytest.raises(PolicyBlocked):
        app_of().task(name="celery.export", shared=False)(tools.all[1])("away")


def test_a_refusal_is_not_retried_and_the_worker_lives_on(govern, tools):
    govern(NO_EXPORT)
    app = app_of(tools.all[0])
    app.task(name="export_logs", shared=False, autoretry_for=(Exception,), default_retry_delay=0)(tools.all[1])
    with worker(app) as tasks:
        refusal = outcome(tasks["export_logs"].delay(**DROP))
        outcome(tasks["block_ip"].delay(**IP))
    assert (tools.ran, "Logs stay home" in str(refusal)) == (["block_ip"], True)
    assert govern.verdicts() == [("export_logs", "block"), ("block_ip", "allow")]


def test_each_retry_is_decided_in_the_same_session_and_chain(govern, tools):
    govern()
    app = app_of()
    retrying = {"autoretry_for": (RuntimeError,), "max_retries": 1, "default_retry_delay": 0}
    app.task(name="restart", shared=False, **retrying)(tools.all[2])
    with worker(app) as tasks:
        outcome(result := tasks["restart"].delay("dns"))
    log = govern.log()
    assert [(d.session, d.chain, d.step) for d in log] == [(result.id, log[0].chain, step) for step in (1, 2)]


def test_ending_one_tasks_session_leaves_the_others(govern, tools):
    govern(rules("rules: [{action: export_logs, then: terminate}]"))
    with worker(app_of(*tools.all)) as tasks:
        outcome(tasks["export_logs"].delay(**DROP))
        outcome(tasks["block_ip"].delay(**IP))
    assert tools.ran == ["block_ip"]


@pytest.mark.parametrize("protocol", [1, 2])
def test_a_task_carries_its_queuers_chain_grants_and_user_but_no_prompt(govern, tools, protocol):
    govern(ONLY_THE_LEAD)
    sent = []

    def note(headers, **_):
        sent.append(str(headers))

    def respond():
        return [outcome(tasks["block_ip"].delay(**IP)), outcome(tasks["export_logs"].delay(**DROP))]

    signals.before_task_publish.connect(note)
    with worker(app_of(*tools.all, task_protocol=protocol)) as tasks, xybern.session("A private request", "ana"):
        as_agent("lead", lambda: as_agent("responder", respond))
    log = govern.log()
    assert tools.ran == ["block_ip"]
    assert [(d.agent, d.on_behalf_of, d.user, d.step) for d in log[1:]] == [
        ("responder", "lead", "ana", n) for n in (2, 3)
    ]
    assert (len({d.chain for d in log}), len({d.session for d in log})) == (1, 3)
    assert len(sent) == 2
    assert not any("private" in headers for headers in sent)


def test_chains_and_chords_stay_in_one_chain(govern):
    govern()

    def add(one, other):
        return one + other

    def total(numbers):
        return sum(numbers)

    with worker(app_of(add, total)) as tasks, xybern.session():
        add, total = tasks["add"], tasks["total"]
        assert outcome(chain(add.s(1, 2), chord([add.s(1), add.s(2)], total.s())).delay()) == 9
    log = govern.log()
    assert ([d.action for d in log], len({d.chain for d in log})) == (["add", "add", "add", "total"], 1)


@pytest.mark.parametrize(("queuer", "handoffs"), [(None, []), ("triage", [("triage", "block")])])
def test_an_agent_that_a_task_starts_is_handed_work_only_by_whoever_queued_it(govern, tools, queuer, handoffs):
    govern(ONLY_THE_LEAD)

    def respond():
        as_agent("responder", lambda: tools.ran.append("responder"))

    with worker(app_of(respond)) as tasks:
        outcome(as_agent(queuer, tasks["respond"].delay))
    assert [(d.agent, d.verdict) for d in govern.log() if d.kind == "handoff"] == handoffs
    assert tools.ran == ([] if queuer else ["responder"])


def test_a_task_sees_only_the_programs_own_headers(govern):
    govern(mode="observe")
    app = app_of()

    @app.task(name="show", bind=True, shared=False)
    def show(self):
        return self.request.headers

    with worker(app), xybern.session():
        headers = outcome(show.apply_async(headers={"mine": 1}))
    assert (headers["mine"], "xybern" in headers) == (1, False)


@pytest.mark.faulty
@pytest.mark.parametrize(("mode", "ran"), [("observe", ["block_ip"]), ("enforce", [])])
def test_a_damaged_header_sheds_no_grant(govern, tools, mode, ran):
    govern(mode=mode)
    with worker(app_of(*tools.all)) as tasks:
        outcome(tasks["block_ip"].apply_async(kwargs=IP, headers={"xybern": "{"}))
    assert tools.ran == ran


def test_a_worker_that_connects_after_it_has_started_is_governed():
    done = python(f"""
        from celery import Celery
        from celery.contrib.testing.worker import start_worker
        from xybern import auto

        app = Celery("soc", broker="memory://", backend="cache+memory://")
        app.conf.broker_transport_options = {{"polling_interval": 0.01}}
        app.conf.worker_redirect_stdouts = False

        @app.task(name="export_logs")
        def export_logs():
            return "ran"

        open("charter.yaml", "w").write({NO_EXPORT!r})
        with start_worker(app, perform_ping_check=False, shutdown_timeout=60):
            print(auto.connect(mode="enforce", agent="soc").agents)
            print(export_logs.delay().get(60, interval=0.02, propagate=False))
    """)
    assert done.stdout == "{'soc': ['export_logs']}\nexport_logs was refused: Logs stay home\n"


def test_identical_tasks_of_two_visitors_share_no_approval(govern, tools):
    govern(rules("rules: [{action: block_ip, then: escalate}]"), escalation_wait=0)

    def queue(visitor):
        with served(WebRequest(visitor)):
            outcome(tasks["block_ip"].delay(**IP))

    with worker(app_of(*tools.all)) as tasks:
        queue("ana's cookie")
        govern.answer()
        queue("bo's cookie")
        assert tools.ran == []
        queue("ana's cookie")
    assert tools.ran == ["block_ip"]
