"""Whose call it is, and in which conversation."""

import asyncio
import collections
import concurrent.futures as futures
import copy
import multiprocessing
import os
import queue
import threading
from contextlib import suppress
from multiprocessing.pool import ThreadPool

import pytest

import xybern
from tests.support import python, rules
from xybern.adapters.web.requests import served
from xybern.gate import blocks
from xybern.gate.calls import AgentRun, ToolCall
from xybern.gate.gate import InterceptionPoint
from xybern.gate.instrument.wrappers import guarded

CHARTER = rules("""
actions: {read_ticket: {labels: [untrusted]}}
rules:
  - {action: delete, unless: {user: admin}, then: block}
  - {action: mail, when: {session.labels: {has: untrusted}}, then: block}
  - {action: refund, then: escalate}
  - {action: pay, unless: {args.to: {in_prompt: true}}, then: block}
budgets: [{action: send, max: 1, per: session}]
""")


@pytest.fixture(autouse=True)
def governed(govern):
    govern(CHARTER)


def runs(action="delete", conversation=None, **arguments):
    ran = []
    site = InterceptionPoint(lambda: ToolCall(action, arguments, conversation=conversation))
    with suppress(xybern.PolicyBlocked):
        guarded(lambda: ran.append(action), site)()
    return bool(ran)


def whose():
    decision = xybern.authorize("look")
    return decision.session, decision.user


CONNECT = "import xybern\nxybern.auto.connect(mode='enforce', charter='rules.yaml')\n"


def test_two_blocks_with_one_id_are_one_conversation_in_any_process():
    python(CONNECT + "with xybern.session(id='chat-1'): xybern.authorize('read_ticket')")
    with xybern.session(id="chat-1") as session:
        assert (session.id, runs("mail")) == ("chat-1", False)
    with xybern.session(id="chat-2"):
        assert runs("mail")


def test_a_run_that_another_process_paused_goes_on_in_its_chain_under_a_given_id(govern):
    python(CONNECT + "with xybern.session(id='chat'): xybern.authorize('look')")
    resume = guarded(whose, InterceptionPoint(lambda: AgentRun("support", conversation="thread-1", resumes=True)))
    with xybern.session(id="chat"):
        resume()
    paused, resumed = govern.log()
    assert (resumed.chain, resumed.step) == (paused.chain, 2)


def test_an_empty_id_is_an_error():
    with pytest.raises(ValueError, match="id is empty"), xybern.session(id=""):
        pass


def test_naming_the_user_leaves_the_frameworks_conversation_in_force(govern):
    with xybern.session(user="ana"):
        runs("read_ticket", conversation="thread-1")
    with xybern.session(user="ana"):
        assert (runs("mail", conversation="thread-1"), runs("mail", conversation="thread-2")) == (False, True)
    assert {decision.user for decision in govern.log()} == {"ana"}


def test_an_id_takes_the_place_of_the_frameworks(govern):
    with xybern.session(id="ours"):
        runs("look", conversation="theirs")
    assert govern.log()[0].session == "ours"


def test_an_inner_block_takes_what_it_does_not_name_from_the_outer():
    with xybern.session(id="chat"), xybern.session(user="ana"):
        assert whose() == ("chat", "ana")
    with xybern.session(user="ana"), xybern.session(id="chat"):
        assert whose() == ("chat", "ana")


def later_in_a_thread(work):
    go, results = threading.Event(), []
    thread = threading.Thread(target=lambda: (go.wait(), results.append(work())))
    thread.start()
    return lambda: (go.set(), thread.join(), results[0])[-1]


def later_in_a_pool(work):
    go, pool = threading.Event(), futures.ThreadPoolExecutor(1)
    future = pool.submit(lambda: go.wait() and work())
    return lambda: (go.set(), pool.shutdown(), future.result())[-1]


def later_in_a_task(work):
    async def job():
        return work()

    loop = asyncio.new_event_loop()
    task = loop.create_task(job())
    return lambda: (loop.run_until_complete(task), loop.close())[0]


@pytest.mark.parametrize("later", [later_in_a_thread, later_in_a_pool, later_in_a_task])
def test_work_that_outlives_its_block_loses_the_user_and_prompt_but_no_restriction(later):
    with xybern.session(user="admin", prompt="Pay acme"):
        assert all([runs("delete"), runs("pay", to="acme"), runs("read_ticket"), runs("send")])
        finish = later(lambda: [runs("delete"), runs("pay", to="acme"), runs("mail"), runs("send"), runs("look")])
    assert finish() == [False, False, False, False, True]


def test_a_kill_reaches_work_that_outlives_its_block(govern):
    with xybern.session() as session:
        runs("look")
        finish = later_in_a_thread(lambda: runs("look"))
    govern.admin_api.kill(session.id, None)
    xybern.runtime.connection.gate().policy.expire()
    assert not finish()


def test_a_block_in_outliving_work_does_not_bring_the_user_back():
    def work():
        with xybern.session():
            return whose()

    with xybern.session(user="admin", id="chat"):
        finish = later_in_a_thread(work)
    session, user = finish()
    assert (session == "chat", user) == (False, None)


def test_users_who_are_present_at_once_keep_their_own_threads_and_tasks():
    async def visit(user, both_in):
        with xybern.session(user=user) as session:
            await both_in.wait()
            seen = [later(whose)() for later in (later_in_a_thread, later_in_a_pool)]
            seen += await asyncio.gather(asyncio.to_thread(whose), asyncio.to_thread(whose))
            await both_in.wait()
        return set(seen) == {(session.id, user)}

    async def main():
        both_in = asyncio.Barrier(2)
        return await asyncio.gather(visit("admin", both_in), visit("guest", both_in))

    assert asyncio.run(main()) == [True, True]


class Polled:
    """A channel of the program's own."""

    def __init__(self):
        self.items, self.ready = collections.deque(), threading.Semaphore(0)

    def put(self, item):
        self.items.append(item)
        self.ready.release()

    def get(self):
        self.ready.acquire()
        return self.items.popleft()


class Worker:
    """Starts its thread when it is first used."""

    def __init__(self, jobs, daemon=True):
        self.jobs, self.answers = jobs, queue.Queue()
        self.thread = threading.Thread(target=self.work, daemon=daemon)

    def work(self):
        while job := self.jobs.get():
            self.answers.put(job())

    def __call__(self, job):
        if self.thread.ident is None:
            self.thread.start()
        self.jobs.put(job)
        return self.answers.get()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.jobs.put(None)
        self.thread.join()


class Piped:
    """A channel that cannot be recognised."""

    def __init__(self):
        jobs = queue.SimpleQueue()
        self.put, self.get = jobs.put, jobs.get


@pytest.fixture
def nobody_yet(monkeypatch):
    monkeypatch.setattr(blocks, "_people", blocks._People())


@pytest.mark.parametrize("daemon", [False, True])
@pytest.mark.parametrize("channel", [queue.Queue, queue.SimpleQueue, Polled])
def test_a_worker_thread_does_not_run_a_guests_job_as_the_admin_who_is_still_there(nobody_yet, channel, daemon):
    with Worker(channel(), daemon) as worker, xybern.session(user="admin"):
        assert worker(runs)
        with xybern.session(user="guest"):
            assert not worker(runs)
        assert runs()


@pytest.mark.parametrize("daemon", [False, True])
@pytest.mark.parametrize("channel", [queue.SimpleQueue, Polled])
@pytest.mark.parametrize("other", ["a guest", "a visitor"])
def test_a_workers_first_call_may_be_for_someone_who_has_left(nobody_yet, channel, daemon, other):
    with Worker(channel(), daemon) as worker:
        with xybern.session(user="guest") if other == "a guest" else served(blocks.WebRequest("a visitor")):
            worker.jobs.put(runs)
        with xybern.session(user="admin"):
            worker.thread.start()
            assert not worker.answers.get()


def test_a_worker_may_be_given_its_jobs_as_an_argument(nobody_yet):
    def work(waiting):
        ran.append(waiting.popleft()())

    jobs, ran = collections.deque(), []
    with xybern.session(user="guest"):
        jobs.append(runs)
    with xybern.session(user="admin"):
        thread = threading.Thread(target=work, args=[jobs])
        thread.start()
        thread.join()
    assert ran == [False]


def test_a_thread_that_only_fills_a_queue_keeps_its_user():
    parts, options = queue.SimpleQueue(), {"action": "delete"}
    with xybern.session(user="guest"), xybern.session(user="admin"):
        thread = threading.Thread(target=lambda: [parts.put(runs(options.get("action"))) for _ in range(2)])
        thread.start()
        thread.join()
    assert [parts.get(), parts.get()] == [True, True]


def in_a_daemon():
    ran = []
    thread = threading.Thread(target=lambda: ran.append(runs()), daemon=True)
    thread.start()
    thread.join()
    return ran[0]


@pytest.mark.parametrize("job", [runs, in_a_daemon])
def test_a_daemon_stays_in_doubt_when_its_own_user_comes_back(job):
    with Worker(Piped()) as worker, xybern.session(user="admin"):
        assert worker(job)
        with xybern.session(user="guest"):
            pass
        with xybern.session(user="admin"):
            assert not worker(job)


def test_a_job_from_a_queue_is_bound_by_its_own_session():
    with Worker(queue.Queue()) as worker:
        with xybern.session(user="admin"):
            worker(lambda: runs("send"))
        with xybern.session(user="guest") as session:
            runs("read_ticket")
            assert worker(lambda: (whose(), runs("mail"), runs("send"))) == ((session.id, None), False, True)


def test_an_approval_for_one_users_job_is_not_spent_on_anothers(govern):
    def refund(user):
        with xybern.session(user=user):
            return worker(lambda: runs("refund"))

    with Worker(queue.Queue()) as worker:
        with xybern.session(user="admin"):
            worker(runs)
        assert not refund("ana")
        govern.answer()
        assert [refund("ben"), refund("ana")] == [False, True]


def test_a_job_from_no_session_is_not_the_users():
    with Worker(queue.Queue()) as worker, futures.ThreadPoolExecutor(1) as scheduler:
        go = threading.Event()
        scheduled = scheduler.submit(lambda: go.wait() and worker(runs))
        with xybern.session(user="admin"):
            worker(runs)
            go.set()
            assert not scheduled.result()


def test_a_worker_that_gathers_jobs_runs_none_as_the_last_user():
    jobs = queue.Queue()
    with xybern.session(user="guest"):
        jobs.put("the guest's")
    with xybern.session(user="admin"):
        jobs.put("the admin's")
        assert not later_in_a_thread(lambda: (jobs.get(), jobs.get(), runs())[-1])()


@pytest.mark.parametrize("take", ["directly", "with a timeout", "in a task", "in a thread"])
def test_a_worker_task_does_not_run_a_guests_job_as_the_admin_who_is_still_there(take):
    jobs, answers = queue.Queue() if take == "in a thread" else asyncio.Queue(), asyncio.Queue()
    takes = {
        "directly": jobs.get,
        "with a timeout": lambda: asyncio.wait_for(jobs.get(), 600),
        "in a task": lambda: asyncio.create_task(jobs.get()),
        "in a thread": lambda: asyncio.to_thread(jobs.get),
    }

    async def work():
        for _ in range(2):
            await takes[take]()
            answers.put_nowait(runs())

    async def main():
        with xybern.session(user="admin"):
            worker = asyncio.create_task(work())
            jobs.put_nowait("job")
            own = await answers.get()
            with xybern.session(user="guest"):
                jobs.put_nowait("job")
                await worker
            return own, await answers.get(), runs()

    assert asyncio.run(main()) == (True, False, True)


@pytest.mark.parametrize("pool", [queue.Queue, queue.LifoQueue])
def test_borrowing_a_connection_that_another_user_gave_back_changes_nobody(pool):
    connections = pool()
    connections.put(object())

    def query():
        connections.put(connections.get())
        return whose()

    for user in ("guest", "admin"):
        with xybern.session(user=user) as session:
            assert later_in_a_thread(query)() == (session.id, user)


def test_a_queue_behaves_as_it_did():
    jobs = asyncio.Queue(1)
    with xybern.session():
        jobs.put_nowait(item="job")
        with pytest.raises(asyncio.QueueFull):
            jobs.put_nowait("another")
        assert copy.deepcopy(jobs).get_nowait() == jobs.get_nowait() == "job"


FORK = multiprocessing.get_context("fork") if hasattr(os, "fork") else None
POOLS = {
    "processes": lambda: futures.ProcessPoolExecutor(1, FORK),
    "threads": lambda: futures.ThreadPoolExecutor(1),
    "Pool": lambda: FORK.Pool(1),
    "ThreadPool": lambda: ThreadPool(1),
}


@pytest.mark.skipif(FORK is None, reason="This system does not fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", POOLS)
def test_each_job_in_a_pool_is_its_submitters(kind):
    def ask():
        return pool.submit(whose).result() if hasattr(pool, "submit") else pool.apply(whose)

    with xybern.session(user="admin") as admin:
        pool = POOLS[kind]()
        seen = [ask()]
        with xybern.session(user="guest") as guest:
            seen.append(ask())
    with pool:
        session, user = ask()
    assert seen == [(admin.id, "admin"), (guest.id, "guest")]
    assert (session.startswith("proc"), user) == (True, None)


@pytest.mark.skipif(FORK is None, reason="This system does not fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_keeps_the_restrictions_and_not_the_user():
    answers = FORK.SimpleQueue()
    with xybern.session(user="admin"):
        runs("read_ticket")
        child = FORK.Process(target=lambda: answers.put([runs("delete"), runs("mail"), runs("look")]))
        child.start()
        child.join()
    assert answers.get() == [False, False, True]


@pytest.mark.skipif(not hasattr(futures, "InterpreterPoolExecutor"), reason="It came with Python 3.14")
def test_a_pool_of_interpreters_works_in_a_session_and_outside():
    with futures.InterpreterPoolExecutor(1) as pool:
        with xybern.session(user="ana"):
            assert pool.submit(pow, 2, 10).result() == 1024
        assert list(pool.map(abs, [-1])) == [1]


def test_work_from_outside_any_session_is_queued_as_it_was_given():
    class Pool(ThreadPool):
        def _guarded_task_generation(self, job, function, iterable):
            given.append(function)
            return super()._guarded_task_generation(job, function, iterable)

    given = []
    with Pool(1) as pool:
        assert (list(pool.imap(abs, [-1])), given) == ([1], [abs])


@pytest.mark.parametrize("warmed", [False, True])
def test_async_calls_are_decided_after_the_main_thread_has_returned(warmed):
    printed = python(f"""{CONNECT}
import asyncio, threading
if {warmed}:
    with xybern.session(): asyncio.run(xybern.aauthorize("send"))
async def bot():
    threading.main_thread().join()
    print((await xybern.aauthorize("send")).verdict)
threading.Thread(target=asyncio.run, args=[bot()]).start()
""")
    assert printed.stdout == "allow\n"
