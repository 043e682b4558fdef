"""The PyPI client itself, failing open, so that only an explicit refusal stops a tool."""

import re
import subprocess
from contextlib import contextmanager

import pytest

from tests.server.compat import black_box
from tests.support import eventually, script
from xybern.model.admin import LogQuery

pytestmark = pytest.mark.pypi_client

PRELUDE = """
import xybern
from langchain_core.tools import StructuredTool
from xybern import auto

auto.connect(mode="enforce", fail_open=True, agent="clerk", escalation_wait=120)

def attempt(name, **arguments):
    def body(**arguments):
        print("ran", name)
    try:
        StructuredTool(name=name, description="", func=body, args_schema={"type": "object"}).invoke(arguments)
    except xybern.XybernError as error:
        print(type(error).__name__, name)
"""

TWO_AGENTS = """
import sys
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from xybern import PolicyBlocked, auto

mode, lead, *steps = sys.argv[1:]
auto.connect(mode=mode, fail_open=True, escalation_wait=120)

class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self

def agent(name, steps, body):
    turns = [AIMessage("", tool_calls=[{"name": s, "args": {"n": n}, "id": str(n)}]) for n, s in enumerate(steps)]
    tools = [StructuredTool.from_function(lambda n: str(body(steps[n])), name=s, description=s) for s in set(steps)]
    return create_agent(Model(messages=iter([*turns, AIMessage("Done")])), tools, name=name or None)

responder = agent("responder", steps, lambda step: print("ran", step))
try:
    agent(lead, ["ask"], lambda step: responder.invoke({"messages": ["Go"]})).invoke({"messages": ["Go"]})
except PolicyBlocked:
    print("PolicyBlocked it")
"""


@pytest.fixture(scope="session")
def programs():
    return black_box.installed()


@pytest.fixture
def client(programs, team, tmp_path):
    class Client:
        key = team.agent_key

        @contextmanager
        def started(self, program, *arguments):
            environment = black_box.environment(team.url, tmp_path, self.key)
            command = [programs / program, *arguments]
            with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
                try:
                    yield process
                finally:
                    process.kill()

        def run(self, source):
            with self.started("python", script(PRELUDE + source)) as process:
                return printed(process)

    return Client()


def printed(process):
    output = process.communicate(timeout=200)[0]
    assert process.returncode == 0, output
    return [line for line in output.splitlines() if re.match(r"(ran|[A-Z]\w+[a-z][A-Z]\w+) ", line)]


def answer(team, approved):
    team.admin_api.answer(eventually(team.admin_api.pending, 120)[0].id, approved, None)


def test_it_logs_in_and_is_allowed_refused_held_and_approved(client, team):
    client.key, person = None, team.person("agent")
    with client.started("xybern", "login") as login:
        code = next(found[0] for line in login.stdout if (found := re.search(r"\b[A-Z]{4}-[A-Z]{4}\b", line)))
        person.submit("/device", page="/device", code=code, answer="approve", workspace=team.name).raise_for_status()
        printed(login)
    source = """
attempt("pay", amount=5)
attempt("pay", amount=500)
attempt("send", body="x" * 3000, cc=["x@evil.example"])
attempt("look", body="x" * (9 << 20))
attempt("isolate_host", host="db")
attempt("isolate_host", host="db")
attempt("explode")
"""
    with client.started("python", script(PRELUDE + source)) as program:
        answer(team, True)
        answer(team, False)
        assert printed(program) == [
            "ran pay",
            "PolicyBlocked pay",
            "PolicyBlocked send",
            "PolicyBlocked look",
            "ran isolate_host",
            "ApprovalRejected isolate_host",
            "SessionTerminated explode",
        ]
    assert {(d.agent, d.basis) for d in team.admin_api.log(LogQuery())} == {("clerk", "unsigned")}


def test_it_is_refused_a_name_that_is_reserved(client, team):
    team.key(agents=["clerk"])
    assert client.run('attempt("look")') == ["PolicyBlocked look"]


@pytest.mark.parametrize(
    ("steps", "ran"),
    [(["block_ip", "export"], 1), (["block_ip", "isolate_host", "block_ip"], 2)],
    ids=["not lent", "used up"],
)
def test_it_hands_off_under_a_grant(client, team, steps, ran):
    with client.started("python", script(TWO_AGENTS), "enforce", "lead", *steps) as program:
        if "isolate_host" in steps:
            answer(team, True)
        assert printed(program) == [*(f"ran {step}" for step in steps[:ran]), "PolicyBlocked it"]
    first, handoff, *rest = team.admin_api.log(LogQuery())
    assert (first.agent, handoff.target, handoff.verdict, rest[-1].verdict) == ("lead", "responder", "allow", "block")
    assert {(d.on_behalf_of, d.handoff_id, d.chain) for d in rest} == {("lead", handoff.id, first.chain)}


@pytest.mark.parametrize("lead", ["intern", ""])
def test_nobody_else_may_hand_off(client, lead):
    with client.started("python", script(TWO_AGENTS), "enforce", lead, "block_ip") as program:
        assert printed(program) == ["PolicyBlocked it"]


def test_what_it_observes_is_recorded_with_its_verdict(client, team):
    steps = ["block_ip", "export", "isolate_host"]
    with client.started("python", script(TWO_AGENTS), "observe", "lead", *steps) as program:
        assert printed(program) == [f"ran {step}" for step in steps]
    log = eventually(lambda: len(found := team.admin_api.log(LogQuery())) == 5 and found)
    assert [d.verdict for d in log] == ["allow", "allow", "allow", "block", "escalate"]
    assert (log[2].arguments, log[2].on_behalf_of, team.admin_api.pending()) == ({"n": 0}, "lead", [])


def test_its_explicit_calls_and_sessions(client):
    source = """
import os
api = xybern.Xybern(api_key=os.environ["XYBERN_API_KEY"], base_url=os.environ["XYBERN_BASE_URL"])
session = api.start_session(budgets={"max_actions": 1}, agent_id="clerk")
for amount in (500, 5, 5):
    try:
        print("ran", api.authorize("pay", context={"amount": amount}, session_id=session).decision)
    except xybern.XybernError as error:
        print(type(error).__name__, "pay")
"""
    assert client.run(source) == ["ran block", "ran allow", "ran terminate"]
