import asyncio
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import pytest
from agno.team import Team
from agno.tools import Toolkit, tool
from agno.tools.function import Function, FunctionCall
from agno.workflow import Parallel, Step, Workflow
from pydantic import AfterValidator, Field
from starlette.responses import JSONResponse

from tests.adapters import kits, rooted
from tests.adapters.agno.driver import agent_of, runnable_of
from tests.adapters.kits import BLOCK, EXPORT, HOLD, HOME_ONLY, MASK, ONE_OF_EACH, ONLY_THE_LEAD
from tests.adapters.scenario import DROP, Agent, Tools
from tests.support import rules
from xybern import PolicyBlocked

WAYS = ["run", "stream", "arun", "astream"]


def run(runnable, way="run", **options):
    async def arun():
        started = runnable.arun("Go", stream=way == "astream", **options)
        return [event async for event in started] if way == "astream" else await started

    if way in ("arun", "astream"):
        return asyncio.run(arun())
    return list(runnable.run("Go", stream=True, **options)) if way == "stream" else runnable.run("Go", **options)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", ["team", "workflow"])
def test_grants_hold_however_it_is_run(govern, way, kind):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    tools = Tools()
    run(runnable_of(Agent("lead", hands_to=tools.agent([BLOCK, EXPORT])), kind), way, session_id="case-7")
    assert (tools.ran, kits.handoffs(govern)) == (["block_ip"], [("lead", "responder", "allow")])
    assert {decision.session for decision in govern.log()} == {"case-7"}


@pytest.mark.parametrize("way", WAYS)
def test_a_refusal_is_raised_and_never_retried(govern, way):
    govern(HOME_ONLY)
    tools = Tools()
    with pytest.raises(PolicyBlocked):
        run(agent_of(tools.agent(EXPORT, BLOCK), retries=2), way)
    assert (tools.ran, govern.verdicts()) == ([], [("export_logs", "block")])


@pytest.mark.parametrize("way", ["run", "arun"])
@pytest.mark.parametrize("hook", ["pre_hook", "tool_hooks"])
def test_arguments_that_a_hook_changes_are_judged_again(govern, hook, way):
    def before(fc):
        fc.arguments.update(DROP if fc.function.name == "export_logs" else {})

    def around(function_name, function_call, arguments):
        arguments.update(DROP if function_name == "export_logs" else {})
        return function_call(**arguments)

    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    made = [tool(**{hook: before if hook == "pre_hook" else [around]})(each) for each in tools.all]
    agent = Agent("responder", made, [BLOCK, ("export_logs", {"destination": "home"})])
    run(agent_of(agent), way)
    assert (tools.ran, govern.verdicts(action="block_ip")) == (["block_ip"], [("block_ip", "allow")])
    assert "Stay home" in agent.told[1]


@pytest.mark.parametrize("way", ["run", "arun"])
def test_a_generators_result_is_masked(govern, way):
    def export_logs(destination: str):
        """Copy the logs."""
        yield "exported with password=hunter2hunter2"

    govern(MASK)
    agent = Agent("responder", [export_logs], [EXPORT])
    run(agent_of(agent), way)
    assert ("exported" in agent.told[0], "hunter2" in agent.told[0]) == (True, False)


def test_a_toolkit_is_discovered_and_governed(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    agent = agent_of(Agent("responder", [Toolkit(name="soc", tools=tools.all)], [BLOCK, EXPORT]))
    assert all(found.schema["properties"] for found in govern.admin_api.agents()[0].tools)
    run(agent)
    assert (tools.ran, govern.verdicts()) == (["block_ip"], ONE_OF_EACH)


def test_a_direct_call_raises_whatever_the_setting(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    with pytest.raises(PolicyBlocked):
        FunctionCall(function=Function.from_callable(tools.all[1]), arguments=DROP).execute()
    assert tools.ran == []


def test_mcp_tools_are_decided_once(govern):
    from agno.tools.mcp import MCPTools
    from mcp import StdioServerParameters

    async def use():
        command, args = kits.server()
        where = StdioServerParameters(command=command, args=args)
        async with MCPTools(server_params=where, tool_name_prefix="soc", timeout_seconds=120) as server:
            calls = [(f"soc_{name}", given) for name, given in (BLOCK, EXPORT)]
            await agent_of(Agent("responder", [server], calls)).arun("Go")

    govern(kits.HOLD_EXPORT, on_refusal="tell", escalation_wait=0)
    asyncio.run(use())
    kits.assert_decided_once_for_the_server(govern)


def test_nobody_is_asked_about_a_call_that_lacks_an_argument(govern):
    govern(HOLD, on_refusal="tell")
    run(agent_of(Tools().agent(("block_ip", {}))))
    assert govern.admin_api.pending() == []


def test_a_call_that_the_framework_had_confirmed_is_still_judged(govern):
    govern(HOME_ONLY, on_refusal="tell")
    tools = Tools()
    agent = agent_of(Agent("responder", [tool(requires_confirmation=True)(tools.all[1])], [EXPORT]))
    paused = run(agent)
    paused.requirements[0].confirm()
    agent.continue_run(paused)
    assert (tools.ran, govern.verdicts(agent="responder")) == ([], [("export_logs", "block")])


def test_a_leader_is_told_of_a_refused_member_or_it_is_raised(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    triage = Agent("triage", hands_to=Agent("responder"))
    run(runnable_of(triage, "team"))
    assert "Only the lead" in triage.told[0]
    govern(ONLY_THE_LEAD, on_refusal="raise")
    with pytest.raises(PolicyBlocked):
        run(runnable_of(triage, "team"))


def test_a_leaders_own_planning_tools_are_no_actions(govern):
    govern(ONLY_THE_LEAD, on_refusal="tell")
    lead = Agent("lead", [], [("mark_all_complete", {"summary": "Done."})])
    run(agent_of(lead, ("create_task", {"title": "Contain"}), (), Team, members=[], mode="tasks"))
    assert (len(lead.told) > 0, govern.log()) == (True, [])


def test_parallel_steps_do_not_instruct_each_other_and_all_instruct_the_next(govern):
    govern()
    lead, logs, mail, last = (Step(agent=agent_of(Agent(name))) for name in ("lead", "logs", "mail", "responder"))
    run(Workflow(name="pipeline", steps=[lead, Parallel(logs, mail), last], telemetry=False))
    passed = {("lead", "logs"), ("lead", "mail"), ("logs", "responder"), ("mail", "responder")}
    assert sorted(kits.handoffs(govern)) == sorted((*pair, "allow") for pair in passed)


@pytest.mark.parametrize("way", ["arun", "astream", "acontinue_run"])
@pytest.mark.parametrize("kind", ["agent", "team"])
@pytest.mark.parametrize("source", ["lead", "triage"])
def test_only_an_allowed_handoff_is_sent_to_a_remote_agent_or_team(govern, source, kind, way):
    remote_kind = getattr(import_module(f"agno.{kind}.remote"), f"Remote{kind.title()}")
    if (kind, way) == ("team", "acontinue_run") and version("agno").startswith("2.5."):
        pytest.skip("Agno could not do this yet")

    async def receive(scope, receive, send):
        if scope["type"] == "http":
            received.append(scope["path"])
            await JSONResponse({"content": "Done."}, headers={"connection": "close"})(scope, receive, send)

    async def delegate(task: str) -> str:
        """Pass a task on."""
        remote = remote_kind(url, "responder")
        if way == "astream":
            return str([event async for event in remote.arun(task, stream=True)])
        return str(await (remote.arun(task) if way == "arun" else remote.acontinue_run("run-1", [])))

    govern(ONLY_THE_LEAD, on_refusal="tell")
    received = []
    with kits.on_loopback(lambda _: receive) as url:
        run(agent_of(Agent(source), ("delegate", {"task": "Go"}), [delegate]), "arun")
    assert [path.startswith(f"/{kind}s/responder/runs") for path in received] == [True] * (source == "lead")
    assert kits.handoffs(govern) == [(source, "responder", "allow" if source == "lead" else "block")]


def test_a_default_that_a_field_gives_is_filled_in(govern):
    def block_ip(ip: str, minutes: int = Field(5), **more) -> str:
        """Block an address."""
        return "blocked"

    govern()
    FunctionCall(function=Function.from_callable(block_ip), arguments={"ip": "x", "team": "red"}).execute()
    assert govern.log()[0].arguments == {"ip": "x", "minutes": 5, "team": "red"}


@pytest.mark.parametrize("way", ["run", "arun"])
@pytest.mark.parametrize("sent_to", ["home", "away"])
def test_a_generator_with_hooks_is_decided_again_only_if_they_change_it(govern, way, sent_to):
    @tool(pre_hook=lambda fc: fc.arguments.update(destination=sent_to))
    def export_logs(destination: str):
        """Copy the logs."""
        ran.append(destination)
        yield "exported"

    govern(HOME_ONLY, on_refusal="tell")
    ran = []
    run(agent_of(Agent("responder", [export_logs], [("export_logs", {"destination": "home"})])), way)
    expected = (["home"], ["allow"]) if sent_to == "home" else ([], ["allow", "block"])
    assert (ran, [verdict for _, verdict in govern.verdicts()]) == expected


def test_a_toolkits_paths_start_from_its_root(govern):
    from agno.tools.file import FileTools

    root = rooted.only_in_scratch(govern, "file_name")
    calls = [("save_file", {"contents": "x", "file_name": name}) for name in ("prod/a", "scratch/b")]
    agent_of(Agent("responder", [FileTools(base_dir=root, all=True)], calls)).run("Go")
    assert rooted.written(root) == ["scratch/b"]


@pytest.mark.parametrize("kind", ["plain", "coroutine", "generator", "async generator"])
@pytest.mark.parametrize("hooked", [False, True])
def test_every_kind_of_function_is_validated_once_and_judged_so(govern, kind, hooked):
    from agno.run import RunContext
    from agno.tools import tool

    validated, paid = [], []
    cents = Annotated[int, AfterValidator(lambda amount: validated.append(amount) or amount * 100)]

    def plain(amount: cents, run_context: RunContext):
        paid.append((amount, type(run_context)))
        return "paid"

    async def coroutine(amount: cents, run_context: RunContext):
        return plain(amount, run_context)

    def generator(amount: cents, run_context: RunContext):
        yield plain(amount, run_context)

    async def async_generator(amount: cents, run_context: RunContext):
        yield plain(amount, run_context)

    body = {"plain": plain, "coroutine": coroutine, "generator": generator}.get(kind, async_generator)
    pay = tool(name="pay", pre_hook=(lambda: None) if hooked else None)(body)
    govern(rules("rules: [{action: pay, when: {args.amount: {gt: 200}}, then: block}]"), on_refusal="tell")
    asyncio.run(agent_of(Agent("clerk", [pay], [("pay", {"amount": amount}) for amount in (1, 7)])).arun("Go"))
    if validated:  # early releases leave some kinds alone
        assert (validated, paid) == ([1, 7], [(100, RunContext)])
    assert [d.arguments["amount"] for d in govern.log() if d.verdict == "allow"] == [amount for amount, _ in paid]


Cents = Annotated[int, AfterValidator(lambda amount: amount * 100)]


def test_a_method_with_postponed_annotations_is_judged_as_validated(govern):
    class Till:
        def pay(self, amount: "Cents") -> str:
            paid.append(amount)
            return "paid"

    paid = []
    govern()
    agent_of(Agent("clerk", [Till().pay], [("pay", {"amount": 7})])).run("Go")
    assert ([decision.arguments for decision in govern.log()], paid) == ([{"amount": 700}], [700])
