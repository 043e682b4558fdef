"""Attributes, budgets for each value, the judge and shadows give the same verdicts wherever a call is decided."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import xybern
from tests.support import ALLOW_ALL, eventually
from tests.test_every_path import verdict_of, workspace  # noqa: F401
from xybern import auto
from xybern.model.admin import Conflict, LogQuery
from xybern.runtime import connection

SECRET = "ghp_" + "a1B2" * 9


@pytest.fixture(params=[{}, {"decide": "edge"}, {"redact": True}], ids=["plain", "edge", "redacted"])
def way(request):
    return request.param


@pytest.fixture
def start(workspace, way):  # noqa: F811
    def apply_and_connect(rules):
        workspace.apply_charter(f"charter: 1\ndefault: allow\n{rules}", None)
        auto.connect(mode="enforce", escalation_wait=0, **way)
        return workspace

    return apply_and_connect


def replayed(admin_api, text=None):
    assert xybern.flush()
    return admin_api.replay(text or admin_api.charter_text(None), None)


def test_a_rule_reads_the_users_attributes(start, way):
    admin_api = start("rules: [{unless: {args.customer: {is: {ref: user.id}}}, then: block}]")
    attributes = {"id": "c7", "token": SECRET, "limit": 0.5}
    with xybern.session(user="ana", attributes=attributes), ThreadPoolExecutor(1) as pool:
        attributes["id"] = "c8"
        assert [verdict_of("refund", {"customer": name}) for name in ("c7", "c8")] == ["allow", "block"]
        assert pool.submit(verdict_of, "refund", {"customer": "c7"}).result() == "allow"
        with xybern.session(user="bo"):
            assert verdict_of("refund", {"customer": "c7"}) == "block"
    result = replayed(admin_api)
    assert (result.unchanged, result.hashed) == ((0, 4) if way.get("redact") else (4, 0))
    export = admin_api.export_page(0, admin_api.status().records).text
    assert SECRET not in export
    assert ('"c7"' in export) is not bool(way.get("redact"))
    assert admin_api.verify_ledger().flaw is None


def test_a_budget_counts_each_value_apart(start):
    start("budgets: [{sum: args.amount, max: 300, per: args.order}]")
    calls = [(7, 200), ("8", 200), (" 07 ", 200), ("7.0", 100), ([9, 8], 200), ([9, 10], 300), (10, 1), (None, 1)]
    verdicts = [verdict_of("refund", {"order": order, "amount": amount}) for order, amount in calls]
    assert verdicts == ["allow", "allow", "block", "allow", "block", "allow", "block", "block"]


def test_a_shadow_rule_is_recorded_and_changes_nothing(start):
    admin_api = start("rules: [{id: big, when: {args.n: {gt: 5}}, then: block, shadow: true}]")
    assert [verdict_of("pay", {"n": n}) for n in (1, 9)] == ["allow", "allow"]
    assert xybern.flush()
    assert ["shadow: big would block" in past.reason for past in admin_api.log(LogQuery())] == [False, True]


def test_a_shadow_charter_judges_live_calls_until_it_is_promoted(start):
    admin_api, policy = start("rules: [{action: wipe, then: block}]"), connection.gate().policy
    verdict_of("pay", {"n": 9})
    rules = """
rules:
  - {id: big, action: pay, when: {args.n: {gt: 5}}, then: block}
  - {id: after, action: mail, when: {session.did: {has: pay}}, then: escalate}
budgets: [{id: once, action: read, max: 1}]"""
    admin_api.set_shadow(ALLOW_ALL + rules)
    eventually(lambda: policy.reload() or policy.shadow)
    calls = [("mail", 1), ("pay", 9), ("pay", 1), ("mail", 1), ("read", 1), ("read", 1), ("wipe", 1)]
    assert [verdict_of(action, {"n": n}) for action, n in calls] == ["allow"] * 6 + ["block"]
    assert xybern.flush()
    result = admin_api.shadow_differences(None)
    differences = {(change.rule, change.now, change.count) for change in result.changes}
    assert differences == {("big", "block", 1), ("after", "escalate", 1), ("once", "block", 1), ("default", "allow", 1)}
    with pytest.raises(Conflict):
        admin_api.promote_shadow("another", None)
    admin_api.promote_shadow(admin_api.shadow_charter().since, None)
    eventually(lambda: policy.reload() or policy.shadow is None)
    assert verdict_of("pay", {"n": 9}) == "block"


@pytest.fixture
def judge():
    """This endpoint answers with the first word of the value. It waits for the test to end if that is `hang`."""
    ended = threading.Event()

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.asked.append((self.path, self.headers["Authorization"], body))
            server.heard = datetime.now(UTC)
            word = json.loads(body["messages"][1]["content"])["value"]["body"].split()[0]
            if word == "hang":
                ended.wait()
                return
            self.send_response(500 if word == "fail" else 200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": word}}]}).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Endpoint)
    server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    ended.set()
    server.shutdown()
    server.server_close()


JUDGED = """
rules:
  - {when: {args.body: {judge: It promises money}}, then: escalate}
  - {when: {args.to?: stranger}, then: block}
"""


@pytest.mark.faulty
def test_a_judge_is_asked_only_when_it_matters_and_never_in_replay(start, way, judge, monkeypatch):
    monkeypatch.setenv("XYBERN_JUDGE_API_KEY", "key")
    admin_api = start(f"judge: {{url: {judge.url}, model: small, timeout: 1m}}{JUDGED}")
    with xybern.session("Answer the ticket"):
        verdicts = [verdict_of("reply", {"body": f"{word} {SECRET}"}) for word in ("False.", "true", "maybe", "fail")]
        assert verdicts == ["allow", "escalate", "escalate", "escalate"]
        assert verdict_of("reply", {"body": "false", "to": "stranger"}) == "block"
        assert verdict_of("reply", {}) == "escalate"
    path, key, body = judge.asked[0]
    assert (path, key, body["model"]) == ("/v1/chat/completions", "Bearer key", "small")
    assert "Answer the ticket" in json.dumps(body)
    assert SECRET not in json.dumps(judge.asked)
    assert replayed(admin_api).changed == 0
    assert len(judge.asked) == 4


def test_replay_keeps_a_judges_answer_and_cannot_answer_a_new_sentence(govern, judge):
    text = f"{ALLOW_ALL}\njudge: {{url: {judge.url}, model: small, timeout: 1m}}{JUDGED}"
    govern.admin_api.apply_charter(text, None)
    auto.connect(mode="enforce", escalation_wait=0)
    assert verdict_of("reply", {"body": "false"}) == "allow"
    assert replayed(govern.admin_api).unchanged == 1
    assert replayed(govern.admin_api, text.replace("money", "gold")).untraced == 1


def test_a_judge_that_does_not_answer_in_time_is_unknown(govern, judge):
    govern.admin_api.apply_charter(f"{ALLOW_ALL}\njudge: {{url: {judge.url}, model: m, timeout: 0.1s}}{JUDGED}", None)
    auto.connect(mode="enforce", escalation_wait=0)
    assert verdict_of("reply", {"body": "hang"}) == "escalate"


@pytest.mark.parametrize("user", ["ana", None])
def test_work_that_outlives_its_block_loses_the_attributes(govern, user):
    govern.admin_api.apply_charter(ALLOW_ALL + "\nrules: [{unless: {user.roles: {has: hr}}, then: block}]", None)
    auto.connect(mode="enforce")
    ended = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        with xybern.session(user=user, attributes={"roles": ["hr"]}):
            with xybern.session("An inner request"):
                assert verdict_of("payroll", {}) == "allow"
            late = pool.submit(lambda: ended.wait() and verdict_of("payroll", {}))
        ended.set()
        assert late.result() == "block"


def test_an_approval_is_not_spent_under_other_attributes(start):
    admin_api = start("rules: [{then: escalate}]")

    def verdict_for(customer):
        with xybern.session("Cancel my booking", attributes={"customer": customer}):
            return verdict_of("cancel", {})

    assert verdict_for("c7") == "escalate"
    admin_api.answer(admin_api.pending()[0].id, True, None)
    assert [verdict_for("c8"), verdict_for("c7")] == ["escalate", "allow"]


def test_the_time_that_a_judge_takes_is_not_counted_against_the_workspace(govern, judge):
    govern.admin_api.apply_charter(f"{ALLOW_ALL}\njudge: {{url: {judge.url}, model: m, timeout: 1m}}{JUDGED}", None)
    auto.connect(mode="enforce")
    assert xybern.authorize("reply", {"body": "false"}).time >= judge.heard


def test_an_agent_cannot_rewrite_an_included_file(tmp_path):
    (tmp_path / "shared.yaml").write_text("rules: []")
    (tmp_path / "mine.yaml").write_text(ALLOW_ALL + "\ninclude: shared.yaml")
    auto.connect(mode="enforce", charter=str(tmp_path / "mine.yaml"))
    verdicts = [verdict_of("write_file", {"path": str(tmp_path / name)}) for name in ("shared.yaml", "notes.yaml")]
    assert verdicts == ["block", "allow"]
