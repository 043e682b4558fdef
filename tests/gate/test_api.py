import asyncio
import hashlib
import inspect
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import xybern
from tests.support import rules
from xybern import PolicyBlocked, XybernUnavailable
from xybern.charter import Charter
from xybern.gate.gate import InterceptionPoint
from xybern.gate.instrument.wrappers import guarded
from xybern.runtime import connection

NO_PROD = rules("rules: [{id: no-prod, when: {args.host: prod}, then: block, reason: Not production}]")
RAN = []


@xybern.protected
def plain(host, *more, port=22, **options):
    """Its own words."""
    RAN.append(host)
    return host


@xybern.protected
async def coroutine(host):
    RAN.append(host)
    return host


@xybern.protected
def generator(host):
    RAN.append(host)
    yield host


@xybern.protected
async def async_generator(host):
    RAN.append(host)
    yield host


async def joined(items):
    return "".join([item async for item in items])


KINDS = {
    plain: plain,
    coroutine: lambda host: asyncio.run(coroutine(host)),
    generator: lambda host: "".join(generator(host)),
    async_generator: lambda host: asyncio.run(joined(async_generator(host))),
}


@pytest.fixture(autouse=True)
def nothing_has_run():
    RAN.clear()


@pytest.mark.parametrize("function", KINDS)
def test_every_kind_of_function_is_guarded_and_stays_itself(govern, function):
    govern(NO_PROD)
    assert KINDS[function]("dev") == "dev"
    with pytest.raises(PolicyBlocked) as raised:
        KINDS[function]("prod")
    assert RAN == ["dev"]
    assert (raised.value.action_type, raised.value.reason) == (function.__name__, "Not production")
    assert [decision.outcome for decision in govern.log()] == ["ran", None]
    for trait in (
        inspect.iscoroutinefunction,
        inspect.isgeneratorfunction,
        inspect.isasyncgenfunction,
        inspect.signature,
    ):
        assert trait(function) == trait(function.__wrapped__)
    assert pickle.loads(pickle.dumps(function)) is function


def test_arguments_are_bound_with_their_defaults_and_without_self(govern):
    class Firewall:
        @xybern.protected("block")
        def method(self, host):
            return host

    govern()
    plain("db", 1, 2, force=True)
    Firewall().method("db")
    first, second = govern.log()
    assert first.arguments == {"host": "db", "more": [1, 2], "port": 22, "force": True}
    assert (second.action, second.arguments) == ("block", {"host": "db"})
    assert second.arguments_sha256 == hashlib.sha256(b'{"host":"db"}').hexdigest()


def test_a_generator_is_sent_to_thrown_into_and_closed(govern):
    @xybern.protected
    def echo():
        try:
            try:
                RAN.append((yield 1))
                yield 2
            except KeyError:
                yield 3
        finally:
            RAN.append("closed")

    govern()
    running = echo()
    assert [next(running), running.send("sent"), running.throw(KeyError())] == [1, 2, 3]
    running.close()
    assert RAN == ["sent", "closed"]


def test_an_abandoned_async_generator_is_closed_quietly(govern, caplog):
    @xybern.protected
    async def endless():
        try:
            while True:
                yield
        finally:
            await asyncio.sleep(0.01)
            RAN.append("closed")

    async def main():
        RAN.append(abandoned := endless())
        await anext(abandoned)

    govern()
    asyncio.run(main())
    assert (RAN[1:], caplog.records) == (["closed"], [])


def test_a_tools_own_exception_and_a_cancellation_pass_through(govern):
    @xybern.protected
    def tool(error):
        raise error

    govern()
    for error in (KeyError("mine"), asyncio.CancelledError(), KeyboardInterrupt()):
        with pytest.raises(BaseException) as raised:
            tool(error)
        assert raised.value is error
    assert [decision.outcome for decision in govern.log()] == ["failed", None, None]


def test_a_tool_that_calls_itself_is_decided_each_time(govern):
    @xybern.protected
    def again(host):
        RAN.append(host)
        again(host)

    govern(rules("budgets: [{max: 3}]"))
    with pytest.raises(PolicyBlocked):
        again("db")
    assert len(RAN) == 3


def test_layers_that_see_one_call_decide_once_unless_it_changed(govern):
    govern(NO_PROD)
    outer = xybern.protected("plain")(lambda host, inner: plain(inner))
    outer("dev", "dev")
    with pytest.raises(PolicyBlocked):
        outer("dev", "prod")
    assert RAN == ["dev"]
    assert [verdict for _, verdict in govern.verdicts()] == ["allow", "allow", "block"]


def test_use_before_connect_observes_with_the_defaults(govern):
    decision = xybern.authorize("tool", {"n": 1})
    assert (decision.verdict, decision.enforced, [decision.id]) == ("allow", False, [d.id for d in govern.log()])


@pytest.mark.parametrize("kind", ["PolicyBlocked", "PolicyEscalated", "SessionTerminated"])
def test_errors_survive_pickling(govern, kind):
    verdict = {"PolicyBlocked": "block", "PolicyEscalated": "escalate", "SessionTerminated": "terminate"}[kind]
    govern(rules(f"rules: [{{action: tool, then: {verdict}}}]"))
    with pytest.raises(getattr(xybern, kind)) as raised:
        xybern.authorize("tool", {"n": 1})
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.decision) == (type(raised.value), str(raised.value), raised.value.decision)


def test_a_callback_sees_each_decision_and_cannot_change_it(govern, caplog):
    govern(NO_PROD)
    seen = []
    xybern.on_decision(lambda decision: 1 / 0)
    xybern.on_decision(lambda decision: seen.append(decision.verdict))
    plain("dev")
    with pytest.raises(PolicyBlocked):
        plain("prod")
    assert (seen, RAN) == (["allow", "block"], ["dev"])
    assert "on_decision" in caplog.text


def test_a_callback_may_be_async(govern):
    govern()
    seen = []

    @xybern.on_decision
    async def note(decision):
        seen.append(decision.action)

    async def main():
        await coroutine("db")
        await asyncio.sleep(0)

    plain("db")
    asyncio.run(main())
    assert seen == ["plain", "coroutine"]


def test_the_session_and_chain_follow_into_threads_and_pools(govern):
    govern()
    with ThreadPoolExecutor(1) as executor, ThreadPool(1) as pool:
        with xybern.session() as session:
            (thread := threading.Thread(target=plain, args=["thread"])).start()
            thread.join()
            executor.submit(plain, "executor").result()
            pool.map(plain, ["pool"])
        executor.submit(plain, "afterwards").result()
    *inside, outside = govern.log()
    assert [(d.session, d.chain, d.step) for d in inside] == [(session.id, inside[0].chain, n) for n in (1, 2, 3)]
    assert outside.session != session.id


@pytest.mark.faulty
def test_a_bug_of_ours_refuses_when_enforcing_and_is_harmless_when_observing(govern, monkeypatch):
    monkeypatch.setattr(Charter, "evaluate", lambda *_: 1 / 0)
    govern(mode="observe")
    plain("observed")
    govern(mode="enforce")
    with pytest.raises(XybernUnavailable, match="ZeroDivisionError"):
        plain("enforced")
    assert RAN == ["observed"]


@pytest.mark.faulty
def test_a_bug_in_reading_a_call_refuses_once_the_workspace_has_begun_to_enforce(govern):
    govern(mode=None)
    connection._wiring.flusher.stop()  # as when its thread is starved
    govern.admin_api.set_mode("enforce")
    connection.gate().policy.expire()  # as after a quiet moment
    with pytest.raises(XybernUnavailable, match="ZeroDivisionError"):
        guarded(RAN.append, InterceptionPoint(lambda host: 1 / 0))("db")
    assert RAN == []


def test_a_long_argument_is_judged_whole(govern):
    govern(rules("rules: [{when: {args.host: {contains: prod}}, then: block}]"))
    with pytest.raises(PolicyBlocked):
        plain("x" * 1_000_000 + "prod")
    assert govern.log()[0].arguments["host"].endswith("xprod")


def test_past_the_limit_enforce_refuses_and_observe_records_that_it_would(govern):
    govern(mode="enforce")
    with pytest.raises(PolicyBlocked, match="32 MiB"):
        plain("x" * 34_000_000)
    assert RAN == []
    govern(mode="observe")
    plain("x" * 34_000_000)
    observed = govern.log()[1]
    assert (len(RAN), observed.arguments, observed.rule) == (1, None, "limits")


def test_odd_arguments_and_names_never_crash_the_gate(govern):
    govern()
    cycle = []
    cycle.append(cycle)
    for odd in (cycle, b"\xff", {1, "a"}, float("nan"), object(), "\ud800\0", 10**5000, {(1, 2): 3}):
        plain(odd)
    xybern.authorize("\ud800\n", "bare", agent="../\0\ud800")
    assert len(govern.log()) == 9


def test_a_password_is_stored_shown_and_traced_nowhere(govern, home, capsys):
    govern(rules("rules: [{action: plain, then: escalate}]"), trace=True)
    with xybern.session(prompt="Use password=hunter2hunter2"), pytest.raises(PolicyBlocked) as raised:
        plain("postgres://ana:hunter2hunter2@db.example/app", password="hunter2hunter2")
    [escalation] = govern.held()
    assert escalation.arguments["host"] == "postgres://ana:[masked]@db.example/app"
    assert "hunter2" not in repr([escalation, raised.value.decision, capsys.readouterr()])
    assert not any(
        b"hunter2" in path.read_bytes() for path in home.rglob("*") if path.is_file() and "shm" not in path.name
    )


def test_redaction_keeps_the_hash_alone_and_argument_rules_still_hold(govern):
    govern(rules("rules: [{when: {args.host: prod-db}, then: escalate}]"), redact=True)
    with xybern.session(prompt="Isolate prod-db"), pytest.raises(PolicyBlocked):
        plain("prod-db")
    assert "prod-db" not in repr([govern.held(), govern.log()])
    assert govern.log()[0].arguments_sha256


def test_other_agents_and_skipped_actions_are_neither_authorised_nor_recorded(govern):
    govern("{charter: 1, default: block}", agents="billing-*", skip="log_*, ping")
    xybern.authorize("pay", agent="support")
    xybern.authorize("Log_Line", agent="billing-eu")
    with pytest.raises(PolicyBlocked):
        xybern.authorize("pay", agent="Billing EU")
    assert govern.verdicts() == [("pay", "block")]


def test_trace_lines_say_what_happened_or_would_have(govern, capsys):
    govern(NO_PROD, mode="observe", trace=True, agent="ops\x1b[2J")
    capsys.readouterr()
    plain("dev"), plain("prod")
    allowed, refused = capsys.readouterr().err.splitlines()
    assert allowed.split()[:5] == ["xybern", "✓", "allowed", "plain", "ops\\x1b[2J"]
    assert refused.split() == ["xybern", "✕", "would", "refuse", "plain", "ops\\x1b[2J", "Not", "production"]


def test_a_refusal_names_a_rule_that_has_an_id(govern):
    govern(rules("rules: [{id: keep-archives, action: shred, then: block, reason: Not today}]"))
    with pytest.raises(xybern.PolicyBlocked, match=r"^shred was refused: Not today \(rule keep-archives\)$"):
        xybern.authorize("shred")
    govern(rules("rules: [{id: keep-archives, action: shred, then: block}]"))
    with pytest.raises(xybern.PolicyBlocked, match=r"^shred was refused: The rule keep-archives blocks this$"):
        xybern.authorize("shred")
