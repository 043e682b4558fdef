import asyncio
import dataclasses
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import xybern
from tests.support import eventually, python, rules
from xybern import ApprovalRejected, PolicyBlocked, PolicyEscalated, SessionTerminated, auto
from xybern.model.admin import Conflict
from xybern.runtime import connection
from xybern.workspace.admin.general import WorkspaceAdmin

HOLD = rules("rules: [{action: isolate, then: escalate, reason: Needs a person}]")


@pytest.fixture
def ran():
    return []


@pytest.fixture
def isolate(ran):
    return xybern.protected("isolate")(lambda host, password=None: ran.append(host))


@pytest.fixture
def background():
    with ThreadPoolExecutor(4) as pool:
        yield pool.submit


def held(call, *arguments, **keywords):
    with pytest.raises(PolicyEscalated) as raised:
        call(*arguments, **keywords)
    return raised.value.escalation_id


def test_asking_again_joins_and_an_approval_is_spent_once(govern, isolate, ran):
    govern(HOLD)
    first = held(isolate, "db")
    assert held(isolate, "db") == first
    govern.answer()
    isolate("db")
    assert held(isolate, "db") != first
    assert ran == ["db"]


def test_an_approval_is_bound_to_the_exact_call(govern, isolate, ran):
    govern(HOLD)
    held(isolate, "db", password="one")
    govern.answer()
    held(isolate, "web", password="one")
    held(isolate, "db", password="two")
    held(xybern.authorize, "isolate", {"host": "db", "password": "one"}, agent="another")
    with xybern.session(user="bo"):
        held(isolate, "db", password="one")
    assert ran == []


def test_a_new_process_spends_the_approval(govern):
    Path("charter.yaml").write_text(HOLD)
    program = "import xybern; xybern.auto.connect(mode='enforce'); xybern.authorize('isolate'); print('ran')"
    assert python(program, check=False).stdout == ""
    govern.answer()
    assert python(program).stdout == "ran\n"


def test_a_rejection_lasts_for_the_session(govern, isolate, ran):
    govern(HOLD)
    with xybern.session():
        held(isolate, "db")
        govern.answer(False, "Not during the freeze")
        for _ in range(2):
            with pytest.raises(ApprovalRejected, match="Not during the freeze"):
                isolate("db")
    with xybern.session():
        held(isolate, "db")
    assert ran == []


def test_two_calls_held_at_once_each_get_their_own_answer(govern, isolate, ran, background):
    govern(HOLD, escalation_wait=60)
    calls = {host: background(isolate, host) for host in ("db", "web")}
    for escalation in govern.held(2):
        govern.admin_api.answer(escalation.id, escalation.arguments["host"] == "web", None)
    assert isinstance(calls["db"].exception(), ApprovalRejected)
    assert calls["web"].exception() is None
    assert ran == ["web"]


def test_twins_need_an_approval_each(govern, isolate, ran, background):
    govern(HOLD, escalation_wait=60)
    twins = [background(isolate, "db") for _ in range(2)]
    eventually(lambda: len(govern.log()) == 2)
    govern.answer()
    eventually(lambda: ran)
    govern.answer(False)
    assert sorted(type(twin.exception()).__name__ for twin in twins) == ["ApprovalRejected", "NoneType"]
    assert ran == ["db"]


def test_what_was_approved_is_what_runs(govern, isolate, ran, background):
    @dataclasses.dataclass
    class Target:
        names: list

    govern(HOLD, escalation_wait=60)
    target = Target(["staging"])
    call = background(isolate, target)
    govern.held()
    target.names[0] = "prod"
    govern.answer()
    call.result()
    assert ran == [Target(["staging"])]


def test_unchanged_arguments_stay_the_callers_own_objects(govern, isolate, ran):
    govern(HOLD, on_escalation=lambda escalation: True)
    isolate(hosts := ["db"])
    assert ran[0] is hosts


def test_authorize_refuses_arguments_that_changed_since_it_cannot_put_them_back(govern):
    arguments = {"host": "staging"}
    govern(HOLD, on_escalation=lambda escalation: arguments.update(host="prod") or True)
    with pytest.raises(PolicyBlocked, match="changed"):
        xybern.authorize("isolate", arguments)


def test_a_new_block_refuses_an_approved_call(govern, isolate, ran, background):
    govern.admin_api.apply_charter(HOLD, None)
    auto.connect(mode="enforce", escalation_wait=60)
    call = background(isolate, "db")
    govern.held()
    govern.admin_api.apply_charter(rules("rules: [{action: isolate, then: block}]"), None)
    govern.answer()
    assert type(call.exception()) is PolicyBlocked
    assert ran == []


def test_a_rejection_stands_though_the_rule_has_gone(govern, isolate, ran, background):
    govern.admin_api.apply_charter(HOLD, None)
    auto.connect(mode="enforce", escalation_wait=60)
    call = background(isolate, "db")
    govern.held()
    govern.admin_api.apply_charter(rules(""), None)
    govern.answer(False)
    assert isinstance(call.exception(), ApprovalRejected)
    assert ran == []


def test_a_kill_ends_a_wait(govern, isolate, ran, background):
    govern(HOLD, escalation_wait=600)
    call = background(isolate, "db")
    govern.admin_api.kill(govern.held()[0].session, None)
    assert isinstance(call.exception(), SessionTerminated)
    assert (ran, govern.admin_api.pending()) == ([], [])


def test_the_wait_runs_out_and_the_escalation_expires(govern, isolate, ran):
    govern(HOLD, escalation_wait=0.05)
    held(isolate, "db")
    govern(rules("rules: [{action: isolate, then: escalate, expires: 1s}]"), escalation_wait=600)
    with pytest.raises(ApprovalRejected, match="expired"):
        isolate("web")
    with pytest.raises(Conflict, match="expired"):
        govern.admin_api.answer(govern.log()[1].escalation_id, True, None)
    assert ran == []


def test_two_approvers_must_be_two_people(govern, isolate, ran):
    govern(rules("rules: [{action: isolate, then: escalate, approvers: 2}]"))
    id = held(isolate, "db")
    govern.answer()
    with pytest.raises(Conflict, match="different people"):
        govern.answer()
    held(isolate, "db")
    WorkspaceAdmin(govern.admin_api.workspace, "someone else").answer(id, True, None)
    isolate("db")
    assert ran == ["db"]


def test_a_thousand_held_async_calls_leave_the_loop_running_and_can_be_cancelled(govern, ran):
    govern(HOLD, escalation_wait=600)

    @xybern.protected
    async def isolate(host):
        ran.append(host)

    async def main():
        before = threading.active_count()
        calls = [asyncio.create_task(isolate(n)) for n in range(1000)]
        while govern.admin_api.status().pending < 1000:
            await asyncio.sleep(0.1)
        assert threading.active_count() - before < 40
        chosen = await asyncio.to_thread(govern.answer)
        await calls[chosen.arguments["host"]]
        for call in calls:
            call.cancel()
        return await asyncio.gather(*calls, return_exceptions=True)

    ends = asyncio.run(main())
    assert sum(isinstance(end, asyncio.CancelledError) for end in ends) == 999
    assert len(ran) == 1


async def yes(escalation):
    return escalation.prompt == "Contain it"


@pytest.mark.parametrize(
    ("callback", "expected"),
    [
        (yes, None),
        (lambda escalation: False, ApprovalRejected),
        (lambda escalation: None, PolicyEscalated),
        (lambda escalation: "no", PolicyEscalated),
        (lambda escalation: 1 / 0, PolicyEscalated),
    ],
)
@pytest.mark.parametrize("ask", [xybern.authorize, lambda action: asyncio.run(xybern.aauthorize(action))])
def test_the_application_can_answer(govern, callback, expected, ask):
    govern(HOLD, on_escalation=callback)
    with xybern.session(prompt="Contain it"):
        if expected is None:
            assert ask("isolate").verdict == "allow"
        else:
            with pytest.raises(expected):
                ask("isolate")


@pytest.mark.parametrize("ask", [xybern.authorize, lambda action: asyncio.run(xybern.aauthorize(action))])
def test_a_slow_callback_is_left_at_the_deadline_and_its_answer_counts_next_time(govern, ask):
    decided = threading.Event()
    govern(HOLD, on_escalation=lambda escalation: decided.wait(), escalation_wait=0.05)
    with pytest.raises(PolicyEscalated):
        ask("isolate")
    decided.set()
    eventually(lambda: not govern.admin_api.pending())
    assert ask("isolate").verdict == "allow"


@pytest.mark.parametrize("ask", [xybern.authorize, lambda action: asyncio.run(xybern.aauthorize(action))])
def test_a_slow_async_callback_is_cancelled_at_the_deadline(govern, ask):
    govern(HOLD, on_escalation=lambda escalation: asyncio.Event().wait(), escalation_wait=0.05)
    with pytest.raises(PolicyEscalated):
        ask("isolate")


def test_waiting_callbacks_hold_up_no_other_call(govern):
    asked, decided = [], threading.Event()
    charter = rules("rules: [{action: isolate, then: escalate}]\nbudgets: [{action: send, max: 1}]")
    govern(charter, on_escalation=lambda escalation: asked.append(escalation) or decided.wait())

    async def main():
        held = asyncio.gather(*(xybern.aauthorize("isolate", {"host": n}) for n in range(40)))
        try:
            await asyncio.to_thread(eventually, lambda: len(asked) == 40)
            return (await xybern.aauthorize("send")).verdict
        finally:
            decided.set()
            await held

    assert asyncio.run(main()) == "allow"


def test_observing_asks_nobody(govern, isolate, ran):
    govern(HOLD, mode="observe", escalation_wait=600)
    isolate("db")
    assert (ran, govern.verdicts(), govern.admin_api.pending()) == (["db"], [("isolate", "escalate")], [])


def test_a_kill_is_noticed_by_a_program_that_replaces_the_clock(govern, isolate, ran, monkeypatch):
    govern()
    connection.gate().flusher.stop()  # which would notice it too
    now = [time.monotonic() + 3600]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    connection.gate().policy.refresh()
    govern.admin_api.kill(xybern.authorize("look").session, None)
    now[0] += 1
    with pytest.raises(SessionTerminated):
        isolate("db")
    assert ran == []
