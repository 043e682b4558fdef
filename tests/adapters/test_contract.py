"""What every adapter promises, stated once and run on each real framework."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, field_validator

import xybern
from tests.adapters.scenario import DROP, IP, Agent, run
from tests.support import ROOT, python, rules
from xybern import PolicyBlocked, SessionTerminated

needs = pytest.mark.needs

BLOCK, EXPORT = ("block_ip", IP), ("export_logs", DROP)
LOGS_STAY_HOME = rules("""
    rules:
      - {action: export_logs, unless: {args.destination: home}, then: block, reason: Logs stay home}
""")
HOLD = rules("rules: [{action: block_ip, then: escalate}]")
ONCE_AND_NO_EXPORT_AFTER = rules("""
    rules: [{action: export_logs, when: {session.did: {has: block_ip}}, then: block}]
    budgets: [{action: block_ip, max: 1, per: session}]
""")
ONLY_THE_LEAD = rules("""
    handoffs:
      - {to: responder, from: [lead], reason: Only the lead, lend: {actions: [block_ip], max_actions: 1}}
""")


def assert_the_approved_runs(govern, call):
    """`call` makes a tool of a function, and calls it with a list that changes while the call is held."""
    ran, ips = [], ["203.0.113.7"]
    govern(HOLD, on_escalation=lambda _: ips.append("10.0.0.1") or True)

    def block_ip(ips: list) -> str:
        """Block addresses."""
        ran.extend(ips)
        return "blocked"

    call(block_ip, ips)
    assert ran == ["203.0.113.7"]


def refusal_from(*arguments, **options):
    with pytest.raises(BaseException) as raised:
        run(*arguments, **options)
    refusal = PolicyBlocked.behind(raised.value)
    assert refusal is not None, repr(raised.value)
    return refusal


def test_observing_refuses_nothing_and_records_each_call_once(driver, way, govern, tools):
    govern(LOGS_STAY_HOME, mode="observe")
    run(driver, tools.agent(BLOCK, EXPORT), way)
    assert tools.ran == ["block_ip", "export_logs"]
    assert govern.verdicts() == [("block_ip", "allow"), ("export_logs", "block")]
    assert [decision.outcome for decision in govern.log()] == ["ran", "ran"]


def test_arguments_are_judged_as_the_tool_receives_them(driver, way, govern, tools):
    govern()
    run(driver, tools.agent(("block_ip", {"ip": "x" * 50_000})), way)
    assert [decision.arguments for decision in govern.log()] == [{"ip": "x" * 50_000, "minutes": 5}]


class Till:
    """A tool whose validator turns an amount into cents, and adds how often it has run."""

    def __init__(self):
        self.validated, self.paid = [], []
        validated = self.validated

        class Payment(BaseModel):
            amount: int

            @field_validator("amount")
            @classmethod
            def in_cents(cls, amount):
                validated.append(amount)
                if amount < 0:
                    raise ValueError("it is negative")
                return amount * 100 + len(validated)

        def pay(payment: Payment) -> str:
            """Pay a bill."""
            self.paid.append(dict(payment)["amount"])
            return "paid"

        self.pay = pay

    def agent(self, *amounts):
        return Agent("clerk", [self.pay], [("pay", {"payment": {"amount": amount}}) for amount in amounts])


@needs("validators")
def test_a_rule_judges_what_a_validator_makes_of_a_value(driver, way, govern):
    govern(rules("rules: [{action: pay, when: {args.payment.amount: {gt: 200}}, then: block}]"), on_refusal="tell")
    till = Till()
    run(driver, till.agent(1, 7), way)
    assert till.paid == [101]
    assert govern.verdicts() == [("pay", "allow"), ("pay", "block")]


@needs("validators")
def test_a_person_is_asked_once_about_the_value_that_the_body_gets(driver, way, govern):
    till, shown = Till(), []
    held = rules("rules: [{action: pay, then: escalate}]")
    govern(held, on_escalation=lambda hold: shown.append(hold.arguments) or True)
    run(driver, till.agent(7), way)
    assert (shown, till.paid) == ([{"payment": {"amount": 701}}], [701])
    assert govern.verdicts() == [("pay", "escalate"), ("pay", "allow")]


@needs("validators")
def test_observing_runs_a_validator_once_and_records_its_value(driver, way, govern):
    govern(mode="observe")
    till = Till()
    run(driver, till.agent(7), way)
    assert (till.validated, till.paid) == ([7], [701])
    assert [decision.arguments for decision in govern.log()] == [{"payment": {"amount": 701}}]


@needs("validators")
def test_a_budget_counts_what_a_parameters_own_validator_makes(driver, way, govern):
    paid = []

    described = ["In euros"] if "autogen" in driver.__name__ else []  # AutoGen insists on this, and AG2 rejects it

    def pay(amount: Annotated[int, *described, AfterValidator(lambda amount: amount * 100)]) -> str:
        """Pay a bill."""
        paid.append(amount)
        return "paid"

    govern(rules("budgets: [{action: pay, sum: args.amount, max: 250, then: block}]"), on_refusal="tell")
    run(driver, Agent("clerk", [pay], [("pay", {"amount": amount}) for amount in (2, 1)]), way)
    assert paid in ([200], [2, 1])  # some frameworks read only the type
    assert [decision.arguments["amount"] for decision in govern.log() if decision.verdict == "allow"] == paid


@needs("validators")
def test_a_value_is_judged_as_the_type_that_it_is_converted_to(driver, way, govern):
    forced = []

    def restart(force: bool) -> str:
        """Restart it."""
        forced.append(force)
        return "restarted"

    govern(mode="observe")
    run(driver, Agent("clerk", [restart], [("restart", {"force": "no"})]), way)
    (decision,) = govern.log()
    assert forced == ([decision.arguments["force"]] if decision.outcome == "ran" else [])  # some reject it outright


@needs("validators")
def test_a_value_that_a_validator_rejects_never_reaches_the_body(driver, way, govern):
    govern(mode="observe")
    till = Till()
    with suppress(Exception):
        run(driver, till.agent(-1), way)
    assert set(till.validated) == {-1}  # CrewAI tries again
    assert till.paid == ([-1] if "google_adk" in driver.__name__ else [])  # ADK passes on what it cannot convert


def writer(base_dir=None):
    def write_file(path: str) -> str:
        """Write a file."""
        Path(base_dir or "", path).touch()
        return "written"

    return write_file


@needs("model", without="elsewhere")
@pytest.mark.parametrize("rooted", [False, True])
def test_a_relative_path_starts_from_the_tools_root_or_else_the_working_folder(driver, govern, tmp_path, rooted):
    root = tmp_path / "root" if rooted else Path.cwd()
    (root / "prod").mkdir(parents=True)
    no_prod = f"rules: [{{action: write_file, when: {{args.path: {{under: '{root}/prod'}}}}, then: block}}]"
    govern(rules(no_prod), on_refusal="tell")
    calls = [("write_file", {"path": path}) for path in ("prod/a", "b")]
    run(driver, Agent("clerk", [writer(root if rooted else None)], calls), driver.WAYS[0])
    assert ((root / "prod/a").exists(), (root / "b").exists()) == (False, True)


@needs("model", without="elsewhere")
def test_an_approval_is_for_one_instance_of_a_tool_and_survives_its_being_built_again(driver, govern):
    dropped = []

    def attempt(database):
        def drop(table: str) -> str:
            """Drop a table."""
            dropped.append(database)
            return "dropped"

        with xybern.session(id="chat", user="ana"):
            run(driver, Agent("clerk", [drop], [("drop", {"table": "users"})]), driver.WAYS[0])

    govern(rules("rules: [{action: drop, then: escalate}]"), on_refusal="tell", escalation_wait=0)
    attempt("staging")
    assert "staging" in str(govern.held()[0].context)
    govern.answer()
    attempt("prod")
    attempt("staging")
    assert dropped == ["staging"]


@pytest.mark.parametrize("in_block", [True, False])
def test_a_run_that_is_retried_after_approval_spends_it(driver, govern, tools, in_block):
    govern(HOLD, on_refusal="tell", escalation_wait=0)

    def attempt():
        with xybern.session(user="ana") if in_block else nullcontext(), suppress(PolicyBlocked):
            run(driver, tools.agent(BLOCK), driver.WAYS[0])

    attempt()
    govern.answer()
    attempt()
    attempt()
    assert tools.ran == ["block_ip"]


def test_two_runs_in_one_session_share_its_budgets_and_history(driver, govern, tools):
    govern(ONCE_AND_NO_EXPORT_AFTER, on_refusal="tell")
    with xybern.session(user="ana"):
        for call in (BLOCK, BLOCK, EXPORT):
            with suppress(PolicyBlocked):
                run(driver, tools.agent(call), driver.WAYS[0])
    assert (tools.ran, [verdict for _, verdict in govern.verdicts()]) == (["block_ip"], ["allow", "block", "block"])


@needs("conversations")
def test_a_conversation_that_goes_on_in_another_block_keeps_its_history(driver, govern, tools):
    govern(ONCE_AND_NO_EXPORT_AFTER, on_refusal="tell")
    with xybern.session(user="ana"):
        conversation = driver.converse(tools.agent(BLOCK))
    with xybern.session(user="ana"):
        driver.converse(tools.agent(EXPORT), conversation)
    assert tools.ran == ["block_ip"]
    with xybern.session(user="ana"):
        driver.converse(tools.agent(EXPORT))
    assert tools.ran == ["block_ip", "export_logs"]


@needs("model")
def test_a_told_model_reads_the_reason_and_goes_on(driver, way, govern, tools):
    govern(LOGS_STAY_HOME, on_refusal="tell")
    agent = tools.agent(EXPORT, BLOCK)
    run(driver, agent, way)
    assert tools.ran == ["block_ip"]
    assert any("Logs stay home" in text for text in agent.told)
    assert [(d.action, d.outcome) for d in govern.log()] == [("export_logs", None), ("block_ip", "ran")]


def test_a_refused_tool_never_runs_when_raising(driver, way, govern, tools):
    govern(LOGS_STAY_HOME, on_refusal="raise")
    if "raising" in driver.HAS:
        assert refusal_from(driver, tools.agent(EXPORT, BLOCK), way).reason == "Logs stay home"
        assert tools.ran == []
    else:
        run(driver, tools.agent(EXPORT), way)
    assert "export_logs" not in tools.ran
    assert govern.verdicts() == [("export_logs", "block")]


@needs("agents")
@pytest.mark.parametrize("on_refusal", ["tell", "raise"])
def test_terminate_ends_the_run(driver, way, govern, tools, on_refusal):
    govern(rules("rules: [{action: export_logs, then: terminate}]"), on_refusal=on_refusal)
    assert isinstance(refusal_from(driver, tools.agent(EXPORT, BLOCK), way), SessionTerminated)
    assert tools.ran == []


def test_a_tools_own_error_is_recorded_as_a_failure(driver, way, govern, tools):
    govern()
    with suppress(Exception):
        run(driver, tools.agent(("restart", {"service": "dns"})), way)
    assert tools.ran[0] == "restart"
    assert {(decision.verdict, decision.outcome) for decision in govern.log()} == {("allow", "failed")}


def test_a_held_call_runs_once_approved_and_blocks_no_loop(driver, way, govern, tools):
    govern(HOLD, escalation_wait=60)

    def approve():
        govern.held()
        assert tools.ran == []
        govern.answer()

    async def on_one_loop():
        task = asyncio.ensure_future(driver.build(tools.agent(BLOCK), way)("Go"))
        await asyncio.to_thread(govern.held)
        await asyncio.to_thread(approve)  # reached only if the loop runs during the hold
        await task

    if way == "async":
        asyncio.run(on_one_loop())
    else:
        with ThreadPoolExecutor(1) as pool:
            approval = pool.submit(approve)
            run(driver, tools.agent(BLOCK), way)
            approval.result()
    assert tools.ran == ["block_ip"]
    assert govern.verdicts() == [("block_ip", "escalate"), ("block_ip", "allow")]


@needs("model")
def test_results_are_masked_before_the_model_reads_them(driver, way, govern, tools):
    govern(rules("results: [{action: export_logs, mask: [secret]}]"))
    agent = tools.agent(EXPORT)
    run(driver, agent, way)
    assert any("exported" in text for text in agent.told)
    assert not any("hunter2" in text for text in agent.told)


@needs("prompt")
def test_the_persons_request_begins_the_chain(driver, way, govern, tools):
    govern(rules("rules: [{action: block_ip, unless: {args.ip: {in_prompt: true}}, then: block}]"), on_refusal="tell")
    run(driver, tools.agent(BLOCK, ("block_ip", {"ip": "198.51.100.1"})), way, prompt="Block 203.0.113.7 now")
    assert govern.verdicts() == [("block_ip", "allow"), ("block_ip", "block")]
    assert len({decision.chain for decision in govern.log()}) == 1


@needs("agents")
def test_actions_belong_to_their_agent_in_the_open_session(driver, way, govern, tools):
    govern()
    with xybern.session(user="ana", id="case-1") as session:
        run(driver, tools.agent(BLOCK), way)
    assert [(d.agent, d.user, d.session) for d in govern.log()] == [("responder", "ana", session.id)]


@needs("agents")
def test_agents_are_discovered_with_their_tools_schemas(driver, govern, tools):
    govern()
    driver.build(tools.agent(), driver.WAYS[0])
    found = {
        tool.name: tool for agent in govern.admin_api.agents() if agent.name == "responder" for tool in agent.tools
    }
    assert set(found) == {"block_ip", "export_logs", "restart"}
    assert set(found["block_ip"].schema["properties"]) == {"ip", "minutes"}


@needs("agents")
def test_an_agent_built_before_connect_is_discovered_and_governed(driver):
    done = python(
        f"""
        import asyncio, inspect
        from tests.adapters.scenario import DROP, Tools
        import {driver.__name__} as driver
        from xybern import auto

        tools = Tools()
        start = driver.build(tools.agent(("export_logs", DROP)), driver.WAYS[0])
        open("charter.yaml", "w").write({LOGS_STAY_HOME!r})
        found = auto.connect(mode="enforce", on_refusal="tell").agents
        if inspect.iscoroutine(started := start("Go")):
            asyncio.run(started)
        print("RESULT", sorted(found["responder"]), tools.ran)
        """,
        env={"PYTHONPATH": str(ROOT)},
    )
    assert "RESULT ['block_ip', 'export_logs', 'restart'] []" in done.stdout


def test_a_handoff_puts_the_target_under_its_grant(driver, way, handoff, govern, tools):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    run(driver, Agent("lead", hands_to=tools.agent(BLOCK, EXPORT, BLOCK)), way, handoff)
    assert tools.ran == ["block_ip"]
    log = govern.log()
    assert [(d.agent, d.target, d.verdict) for d in log if d.kind == "handoff"] == [("lead", "responder", "allow")]
    acts = [(d.action, d.verdict, d.on_behalf_of) for d in log if d.agent == "responder"]
    assert acts == [("block_ip", "allow", "lead"), ("export_logs", "block", "lead"), ("block_ip", "block", "lead")]
    assert len({decision.chain for decision in log}) == 1
    assert [decision.step for decision in log] == list(range(1, len(log) + 1))


@pytest.mark.parametrize("on_refusal", ["tell", "raise"])
def test_a_refused_handoff_never_reaches_its_target(driver, way, handoff, govern, tools, on_refusal):
    govern(ONLY_THE_LEAD, on_refusal=on_refusal)
    try:
        run(driver, Agent("triage", hands_to=tools.agent(BLOCK)), way, handoff)
    except BaseException as error:
        assert PolicyBlocked.behind(error) is not None, repr(error)
    assert tools.ran == []
    assert {(d.agent, d.verdict) for d in govern.log() if d.kind == "handoff"} == {("triage", "block")}
    assert govern.log(agent="responder") == []


def test_observing_lets_a_refused_handoff_through(driver, way, handoff, govern, tools):
    govern(ONLY_THE_LEAD, mode="observe")
    run(driver, Agent("triage", hands_to=tools.agent(BLOCK)), way, handoff)
    assert tools.ran == ["block_ip"]
    assert [(d.agent, d.verdict) for d in govern.log() if d.kind == "handoff"] == [("triage", "block")]
