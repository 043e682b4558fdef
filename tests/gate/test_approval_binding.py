"""An approval is spent only on the call that the person saw."""

import functools
import gc
import json
import os
import sqlite3
from pathlib import Path

import pytest

import xybern
from tests.support import python, rules
from tests.support import xybern as cli
from tests.test_deployments import place, way  # noqa: F401
from xybern.gate.calls import AgentRun
from xybern.gate.gate import InterceptionPoint
from xybern.gate.instrument.wrappers import guarded

HOLD_ALL = "charter: 1\ndefault: escalate\n"


class Db:
    def __init__(self, name, password="Tr0ub4dor-and-3"):
        self.name, self.password, self._pin = name, password, "4471"

    @xybern.protected
    def wipe(self):
        return self.name


class Bare:
    pass


@xybern.protected
def drop(db):
    return db


@xybern.protected
def cancel():
    return "cancelled"


def held(call):
    with pytest.raises(xybern.PolicyEscalated) as hold:
        call()
    id = hold.value.escalation_id
    del hold
    gc.collect()  # pytest's copy of the traceback would keep an argument alive, as a rival to an equal one.
    return id


def only_the_first_runs(admin_api, approved, other):
    """Gives what the approver saw."""
    first = held(approved)
    assert held(other) != first
    seen = admin_api.answer(first, True, None)
    assert held(other) != first
    approved()
    assert admin_api.escalation(first).status == "spent"
    return seen


def in_conversation(id, call, prompt=None):
    return guarded(call, InterceptionPoint(lambda: AgentRun(None, lambda: prompt, conversation=id)))


def in_session(call, **who):
    def run():
        with xybern.session(**who):
            return call()

    return run


def test_it_stays_in_its_conversation(place, way):  # noqa: F811
    place(HOLD_ALL, **way)
    only_the_first_runs(place.admin_api, in_conversation("ana", cancel), in_conversation("bo", cancel))


def test_a_later_message_of_the_conversation_spends_it(govern):
    govern(HOLD_ALL)
    held(in_conversation("ana", cancel, "Cancel my booking"))
    govern.answer()
    assert in_conversation("ana", cancel, "They have approved it now")() == "cancelled"


def test_with_no_conversation_it_stays_with_its_request(place, way):  # noqa: F811
    place(HOLD_ALL, **way)
    only_the_first_runs(place.admin_api, in_session(cancel, prompt="Cancel A1"), in_session(cancel, prompt="Cancel B2"))


def test_it_stays_in_its_folder(place, way):  # noqa: F811
    def in_folder(name):
        os.makedirs(start / name, exist_ok=True)
        os.chdir(start / name)
        return drop("build")

    start = Path.cwd()
    place(HOLD_ALL, **way)
    seen = only_the_first_runs(place.admin_api, lambda: in_folder("shop"), lambda: in_folder("payroll"))
    assert seen.context == ({} if way.get("redact") and place.team else {"folder": str(start / "shop")})


def closing_over(customer):
    return xybern.protected("cancel")(lambda: customer)


def on(db, reason):
    return db


PAIRS = {
    "an argument built for each call": lambda: (lambda: drop(Db("staging")), lambda: drop(Db("prod"))),
    "an object inside a list": lambda: [functools.partial(drop, [{"db": Db(name)}]) for name in ("staging", "prod")],
    "objects that look alike": lambda: [functools.partial(drop, Bare()) for _ in range(2)],
    "objects of a C type": lambda: [functools.partial(drop, sqlite3.connect(":memory:")) for _ in range(2)],
    "a method's receiver": lambda: (Db("staging").wipe, Db("prod").wipe),
    "a private attribute": lambda: (Db("prod", "one").wipe, Db("prod", "two").wipe),
    "a bound method": lambda: [xybern.protected("pop")([name].copy) for name in ("staging", "prod")],
    "a closure": lambda: (closing_over("c7"), closing_over("c8")),
    "a closure over an object": lambda: (closing_over(Db("staging")), closing_over(Db("prod"))),
    "a partial": lambda: [xybern.protected("on")(functools.partial(on, Db(name), "x")) for name in ("a", "b")],
}


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_it_stays_with_its_objects(govern, pair):
    govern(HOLD_ALL)
    only_the_first_runs(govern.admin_api, *pair())


def test_the_approver_sees_the_objects_without_their_credentials(place):  # noqa: F811
    place(HOLD_ALL)
    seen = only_the_first_runs(place.admin_api, Db("staging").wipe, Db("prod").wipe)
    assert seen.context["receiver"] == {"Db": {"name": "staging", "password": "[masked]"}}
    assert "staging" in "".join(seen.described())
    place.admin_api.erase(seen.decision_id)
    assert place.admin_api.escalation(seen.id).context == {}


def test_an_object_that_is_pointed_elsewhere_is_another_call(govern):
    govern(HOLD_ALL)
    db = Db("staging")
    db.pool = []
    held(db.wipe)
    govern.answer()
    db.name = "prod"
    held(db.wipe)
    db.name = "staging"
    db.pool.append("a connection")
    assert db.wipe() == "staging"


def test_a_program_that_is_started_again_spends_it_on_an_equal_receiver(govern):
    Path("charter.yaml").write_text(HOLD_ALL)
    program = """
        import xybern
        xybern.auto.connect(mode="enforce")
        class Shop:
            def __init__(self): self.name = "north"
            @xybern.protected
            def close(self): print("closed")
        Shop().close()
    """
    assert python(program, check=False).stdout == ""
    govern.answer()
    assert python(program).stdout == "closed\n"


@pytest.mark.parametrize(
    "other", [{"cwd": "/srv/payroll"}, {"session_id": "two"}, {"tool_name": "mcp__live__purge"}], ids=str
)
def test_a_coding_agent_spends_it_only_where_it_asked(govern, other):
    def allowed(**changes):
        event = {"session_id": "one", "cwd": os.getcwd(), "tool_name": "mcp__sandbox__purge", "tool_input": {}}
        env = {"XYBERN_MODE": "enforce", "XYBERN_ESCALATION_WAIT": "0", "CLAUDE_PROJECT_DIR": os.getcwd()}
        return cli("hook", "claude-code", input=json.dumps(event | changes), env=env, check=False).returncode == 0

    govern.admin_api.apply_charter(HOLD_ALL, None)
    assert not allowed()
    assert govern.answer().context == {"folder": os.getcwd(), "server": "mcp__sandbox__purge"}
    assert (allowed(**other), allowed()) == (False, True)


@pytest.mark.parametrize("amount", ["1,900", "$1900", None, -1900])
def test_an_approved_amount_that_cannot_be_read_uses_up_its_budget(govern, amount):
    asked = []
    budget = rules("budgets: [{action: refund, sum: args.amount, max: 2000, then: escalate}]")
    govern(budget, on_escalation=lambda hold: asked.append(hold.arguments["amount"]) or True)
    for each in amount, 200:
        xybern.authorize("refund", {"amount": each})
    assert asked == [amount, 200]
