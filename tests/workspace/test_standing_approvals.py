"""A standing approval covers what it says and no more: embedded, on a server, at the edge and under redact."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import xybern
from tests import support
from tests.server.fixtures import POSTGRES
from tests.support import eventually, rules
from xybern import auto
from xybern.exceptions import ConfigError
from xybern.model.admin import Conflict
from xybern.runtime import connection
from xybern.workspace.storage import transaction

CHARTER = rules("""
    rules:
      - {action: pay, when: {args.to.account: {like: "x*"}}, then: escalate}
      - {action: pay, when: {args.amount: {gt: 1000}}, then: escalate}
      - {action: pay, when: {"args.note?": stolen}, then: block}
      - {action: move, unless: {args.source: {is: {ref: args.target}}}, then: escalate}
      - {action: [deploy, restart], then: escalate}
      - {action: wipe, then: escalate, approvers: 2}
    budgets:
      - {action: restart, max: 2, then: escalate}
""")
RAN, HOUR = "ran", 3600.0
WAYS = {"plain": {}, "edge": {"decide": "edge"}, "redacted": {"redact": True}}


def apply(admin_api, text):
    admin_api.apply_charter(text, None)
    active = connection.gate().policy
    eventually(lambda: active.reload() or (active.charter and active.charter.text == text))


@pytest.fixture(params=["embedded", *WAYS, POSTGRES])
def admin_api(request, govern, servers, monkeypatch):
    if request.param != "embedded":
        team = servers.Team(request.getfixturevalue("sqlite_servers" if request.param in WAYS else "postgres_servers"))
        monkeypatch.setenv("XYBERN_BASE_URL", team.url)
        monkeypatch.setenv("XYBERN_API_KEY", team.admin_key)
    govern.admin_api.apply_charter(CHARTER, None)
    auto.connect(mode="enforce", **WAYS.get(request.param, {}))
    return govern.admin_api


def tool(**_):
    return RAN


def call(action, agent="clerk", user="ana", session="chat", using=tool, **arguments):
    """Give what the tool returned, or the id under which it is held."""
    try:
        with xybern.session(user=user, id=session):
            return xybern.protected(action, agent=agent)(using)(**arguments)
    except xybern.PolicyEscalated as held:
        return held.escalation_id


def pay(account="x1", amount=5, **more):
    return call("pay", to={"account": account, "name": os.urandom(4).hex()}, amount=amount, **more)


class Database:
    def __init__(self, name):
        self.name = name

    def run(self, **_):
        return RAN


def test_it_covers_the_values_that_the_rule_read_and_nothing_else(admin_api, tmp_path, monkeypatch):
    admin_api.answer(pay(), True, None, HOUR)
    assert [pay(), pay(amount=7, note="again"), pay(session="another")] == [RAN] * 3
    others = [pay("x2"), pay(user="bo"), pay(user=None), pay(agent="other"), pay(amount=2000), pay(cwd="/srv")]
    assert RAN not in others
    with pytest.raises(xybern.PolicyBlocked):
        pay(note="stolen")
    monkeypatch.chdir(tmp_path)
    assert pay() != RAN
    [approval] = admin_api.standing_approvals()
    assert (approval.uses, approval.session, approval.escalation.covers) == (3, None, ["to.account"])
    assert admin_api.verify_ledger().flaw is None


def test_a_rule_that_read_no_argument_covers_the_same_arguments_on_the_same_object(admin_api):
    staging, production = Database("staging"), Database("production")
    admin_api.answer(call("deploy", using=staging.run, build=1), True, None, HOUR)
    assert [call("deploy", using=staging.run, build=1) for _ in range(2)] == [RAN, RAN]
    assert RAN not in [call("deploy", using=staging.run, build=2), call("deploy", using=production.run, build=1)]


@pytest.mark.parametrize(
    ("guessed", "name", "seen", "unseen"),
    [("paths", "path", "/srv/scratch", "/srv/customers"), ("targets", "to", "ana@a.example", "eve@b.example")],
)
def test_a_rule_on_paths_or_targets_covers_no_other_path_or_target(govern, guessed, name, seen, unseen):
    govern(rules(f"rules: [{{when: {{args.force: true}}, unless: {{{guessed}: nowhere}}, then: escalate}}]"))
    govern.admin_api.answer(call("send_file", force=True, **{name: seen}), True, None, HOUR)
    assert call("send_file", force=True, **{name: seen}) == RAN
    assert call("send_file", force=True, **{name: unseen}) != RAN


def test_an_argument_that_is_read_through_a_ref_or_is_missing_does_not_widen_it(admin_api):
    admin_api.answer(call("move", source="a", target="b"), True, None, HOUR)
    assert (call("move", source="a", target="b", why="x"), call("move", source="a", target="c") == RAN) == (RAN, False)
    admin_api.answer(call("move", src="a"), True, None, HOUR)
    assert (call("move", src="a"), call("move", src="b") == RAN) == (RAN, False)


def test_one_for_a_session_stays_in_it_and_releases_what_waits_there(admin_api):
    first, second, elsewhere = pay(), pay(amount=6), pay(session="another")
    admin_api.answer(first, True, None, "session")
    assert [held.id for held in admin_api.pending()] == [elsewhere]
    assert admin_api.answer(second, True, None, "session").standing_id == admin_api.standing_approvals()[0].id
    assert (pay(), pay(session="another") == RAN) == (RAN, False)
    admin_api.kill("chat", None)
    assert admin_api.standing_approvals() == []


def test_one_for_a_time_releases_every_program_that_waits(admin_api):
    auto.connect(mode="enforce", escalation_wait=60, redact=connection.gate().settings.redact)
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(pay, session=f"chat-{number}") for number in range(4)]
        held = eventually(lambda: len(pending := admin_api.pending(False)) == 4 and pending)
        admin_api.answer(held[0].id, True, None, HOUR)
        assert [each.result() for each in waiting] == [RAN] * 4


def test_withdrawing_it_leaves_nothing_to_spend(admin_api):
    id = call("deploy")
    standing = admin_api.answer(id, True, None, HOUR).standing_id
    admin_api.withdraw(standing, "A mistake")
    assert (call("deploy"), admin_api.standing_approvals()) == (id, [])
    admin_api.answer(id, True, None, HOUR)
    assert call("deploy") == RAN
    admin_api.withdraw(id, None)
    assert call("deploy") != RAN
    with pytest.raises(Conflict, match="already ended"):
        admin_api.withdraw(standing, None)
    assert admin_api.verify_ledger().flaw is None


def test_it_neither_stands_for_two_people_nor_lifts_a_budget(admin_api):
    with pytest.raises(Conflict, match="needs 2 people"):
        admin_api.answer(call("wipe"), True, None, HOUR)
    admin_api.answer(call("restart"), True, None, HOUR)
    *within, over = (call("restart") for _ in range(3))
    assert within == [RAN, RAN]
    with pytest.raises(Conflict, match="budget"):
        admin_api.answer(over, True, None, HOUR)


def test_it_follows_a_rule_that_moves_and_not_one_that_is_edited(admin_api):
    admin_api.answer(pay(), True, None, HOUR)
    apply(admin_api, "# A comment\n" + CHARTER)
    assert pay() == RAN
    apply(admin_api, CHARTER.replace('"x*"', '"x1*"'))
    assert pay() != RAN


def test_it_ends_with_its_time_or_its_agent(govern, monkeypatch):
    govern(CHARTER)
    govern.admin_api.answer(call("deploy"), True, None, HOUR)
    govern.admin_api.answer(call("deploy", agent="other"), True, None, 3 * HOUR)
    clock = transaction.now_micros
    monkeypatch.setattr(transaction, "now_micros", lambda: clock() + 2 * 3600 * 10**6)
    assert (call("deploy") == RAN, call("deploy", agent="other")) == (False, RAN)
    govern.admin_api.revoke("other", None)
    assert govern.admin_api.standing_approvals() == []


@pytest.mark.parametrize(("approved", "lasts"), [(True, 0), (True, float("nan")), (True, 1e12), (False, 60)])
def test_a_senseless_one_is_refused(govern, approved, lasts):
    govern(CHARTER)
    with pytest.raises(ConfigError):
        govern.admin_api.answer(call("deploy"), approved, None, lasts)


def test_erasing_one_call_keeps_the_others_and_a_lengthened_one_does_not_verify(govern):
    govern(CHARTER)
    govern.admin_api.answer(pay(), True, None, HOUR)
    assert [pay(), pay()] == [RAN, RAN]
    assert govern.admin_api.erase(last := govern.log()[-1].id) == [last]
    assert govern.admin_api.replay(CHARTER, None).total
    with govern.admin_api.workspace.writing() as tx:
        tx.sql.run("UPDATE standing_approvals SET expires = expires + 1000000")
    assert govern.admin_api.verify_ledger().flaw is not None


def test_the_commands_answer_several_and_list_and_withdraw(govern):
    govern(CHARTER)
    done = support.xybern("approvals", "approve", pay(), "esc_nothing", call("deploy"), "--for", "2h", check=False)
    assert (done.returncode, "esc_nothing" in done.stderr) == (1, True)
    assert 'for the user ana, with the same to.account ("x1"), whatever' in done.stdout
    assert (pay(), call("deploy")) == (RAN, RAN)
    assert support.xybern("approvals", "standing").stdout.count("used 1 time") == 2
    support.xybern("approvals", "withdraw", support.listed("approvals", "standing")[0]["id"])
    assert support.xybern("approvals", "reject", call("deploy"), pay("x2")).stdout.count("Rejected") == 2


def test_giving_it_again_succeeds_only_if_that_is_what_stands(admin_api):
    id = pay()
    [standing] = {admin_api.answer(id, True, None, 7 * 24 * HOUR).standing_id for _ in range(2)}
    for other in HOUR, "session":
        with pytest.raises(Conflict, match=f"withdraw {standing}"):
            admin_api.answer(id, True, None, other)

    id = call("deploy")
    standing = admin_api.answer(id, True, None, HOUR).standing_id
    assert call("deploy") == RAN
    admin_api.withdraw(standing, None)
    with pytest.raises(Conflict, match="no longer pending"):
        admin_api.answer(id, True, None, HOUR)
