"""Signed requests: what a server accepts, what it refuses, and what it keeps."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from tests.server.signer import Signer, new_id
from tests.support import ALLOW_ALL, rules
from xybern.ledger.statements import claim, is_signed_by_agent
from xybern.model.admin import LogQuery
from xybern.model.record import Record
from xybern.protocol.wire import Busy
from xybern.server import committer

REPORT = {"verdict": "allow", "rule": "default", "reason": "", "fingerprint": "f"}
NO_ARGUMENTS = {"salt": "salt"}


@pytest.fixture
def signer(team):
    team.admin_api.apply_charter(ALLOW_ALL, None)
    return Signer(team)


def stored(team):
    with team.operator() as admin_api, admin_api.workspace.reading() as tx:
        rows = tx.sql.rows("SELECT envelope, content FROM ledger WHERE workspace = ? ORDER BY position", tx.workspace)
    return [(msgspec.json.decode(envelope, type=Record), content or b"") for envelope, content in rows]


def test_bad_requests_name_their_cause_and_change_nothing(team, signer):
    path, body, headers = signer.question(given={"amount": 5})
    stranger = Signer(team, register=False)
    stranger.origin = signer.origin
    deep = {}
    for _ in range(70):
        deep = {"a": deep}
    cases = [
        (400, "malformed", (path, b"{", headers)),
        (400, "malformed", (path, b"\xff", headers)),
        (400, "malformed", (path, b'{"content":' + b"[" * 100_000, headers)),
        (400, "$.agent", signer.question(agent=7)),
        (400, "$.id", signer.question(id="rec_1")),
        (400, "$.session", signer.question(session="s" * 1001)),
        (400, "unknown field", signer.question(enforced=False)),
        (400, "either the arguments", signer.question(content=NO_ARGUMENTS)),
        (400, "either the arguments", signer.question(reported=REPORT)),
        (401, "must be signed", (path, body, {})),
        (401, "does not match", (path, body, {"xybern-signature": "x.y"})),
        (401, "does not match", (path, body.replace(b'"amount":5', b'"amount":6'), headers)),
        (401, "does not match", (path, body.replace(b'"step":1', b'"step":1,"facts":{}'), headers)),
        (401, "stale", signer.question(id=new_id(ago=400))),
        (401, "stale", signer.question(id=new_id(ago=-400))),
        (401, "not registered", stranger.question()),
        (401, "not registered", signer.question(agent="another")),
        (413, "32 MiB", signer.question(given={"text": "x" * (32 << 20)})),
        (413, "values", signer.question(given={"rows": [0] * 6_000_000})),
        (413, "64 levels", signer.question(given=deep)),
        (413, "over the limit", (path, b" " * (37 << 20), headers)),
        (401, "must be signed", (*signer.batch(signer.record())[:2], {})),
        (400, "only actions", signer.batch(signer.record(), signer.record(kind="admin"))),
        (400, "only actions", signer.batch(signer.record(verdict=None))),
        (400, "another agent", signer.batch(signer.record(agent="another"))),
        (400, "another agent", signer.batch(others=[["profile", "another", "custom"]])),
        (400, "server's to write", signer.batch(signer.record(sender="ana"))),
        (400, "future", signer.batch(signer.record(time="2999-01-01T00:00:00Z"))),
        (400, "future", signer.batch(signer.record(id=new_id(ago=-99_999)))),
        (400, "malformed", signer.batch(signer.record(id="1; DROP TABLE ledger"))),
        (400, "name is over", signer.batch(signer.record(), signer.record(user="u" * 1001))),
        (400, "name is over", signer.batch(signer.record(other_handoffs=["h" * 1001]))),
    ]
    before = team.admin_api.status().records
    for status, cause, request in cases:
        answer = signer.send(*request)
        assert (answer.status_code, cause in answer.json()["message"]) == (status, True), (cause, answer.text)
    assert team.admin_api.status().records == before
    assert signer.send(path, body, headers).json()["verdict"] == "allow"


def test_a_repeat_gets_the_first_answer_and_spends_nothing(team, signer):
    team.admin_api.apply_charter(rules("budgets: [{max: 2}]"), None)
    request = signer.question()
    with ThreadPoolExecutor(12) as pool:
        answers = [answer.json() for answer in pool.map(lambda _: signer.send(*request), range(24))]
    assert {answer["verdict"] for answer in answers} == {"allow"}
    assert signer.decide("wipe", id=answers[0]["id"]).status_code == 409
    assert [signer.decide().json()["verdict"] for _ in range(2)] == ["allow", "block"]
    assert signer.send(*request).json()["verdict"] == "allow" and len(team.admin_api.log(LogQuery())) == 3

    batch, before = signer.batch(signer.record()), team.admin_api.status().records
    assert [signer.send(*batch).status_code for _ in range(2)] == [200, 200]
    assert team.admin_api.status().records == before + 2


def test_a_record_alone_shows_that_its_agent_signed_it(team, signer):
    signer.decide(given={"to": "ü"}, user="ana")
    signer.decide(given={"password": "not-masked-by-the-client"})
    signer.send(*signer.batch(signer.record(), given={"n": 1}))
    *_, (plain, _), (masked, content), (journalled, _), (batch, claims) = stored(team)

    assert all(is_signed_by_agent(signer.origin, record) for record in (plain, masked, batch))
    assert plain.signature.content is None and plain.signature.key == signer.public
    assert b"not-masked" not in content
    assert claim(journalled).encode() in claims and journalled.basis == "client"
    assert not is_signed_by_agent("another workspace", plain)
    for field in ("agent", "action", "user", "digest"):
        assert not is_signed_by_agent(signer.origin, msgspec.structs.replace(plain, **{field: "edited"}))


def test_a_batch_is_masked_again(team, signer):
    signer.send(*signer.batch(signer.record(), given={"api_key": "left-in-by-the-client"}))
    assert team.admin_api.log(LogQuery())[0].arguments == {"api_key": "[masked]"}


def test_what_an_approver_sees_is_what_is_judged(team, signer):
    team.admin_api.apply_charter(rules("rules: [{then: escalate}]"), None)
    signer.decide(given={"host": "test"}, arguments={"host": "prod"})
    assert team.admin_api.pending()[0].arguments == {"host": "prod"}


def test_an_agent_reports_only_its_own_outcomes(team, signer):
    id, other = signer.decide().json()["id"], Signer(team, "other")
    other.send(*other.batch(other.record(id=id), others=[["finished", id, "failed", False, "other"]]))
    assert team.admin_api.log(LogQuery())[0].outcome is None
    signer.send(*signer.batch(others=[["finished", id, "ran", False, "billing"]]))
    assert team.admin_api.log(LogQuery())[0].outcome == "ran"


def test_a_late_outcome_is_recorded_once_and_only_for_a_decision(team, signer):
    record = signer.record()
    batch_record = signer.send(*signer.batch(record)).json()["id"]
    before = team.admin_api.status().records
    ends = [
        ["finished", id, outcome, False, "billing"]
        for id in (record["id"], batch_record)
        for outcome in ("ran", "failed")
    ]
    for _ in range(2):
        signer.send(*signer.batch(others=ends)).raise_for_status()
    assert [decision.outcome for decision in team.admin_api.log(LogQuery())] == ["ran"]
    assert team.admin_api.status().records == before + 1
    assert team.admin_api.verify_ledger().flaw is None


def test_a_server_resolves_no_path_of_its_own(team, signer):
    team.admin_api.apply_charter(rules("rules: [{unless: {args.path: {under: /}}, then: block}]"), None)
    assert signer.decide(given={"path": "/tmp"}).json()["verdict"] == "block"


def test_naming_a_hand_off_brings_every_grant_above_it(team):
    charter = """
        handoffs:
          - {to: left, from: [lead], lend: {actions: [read, write]}}
          - {to: right, from: [lead], lend: {actions: [read, send]}}
    """
    team.admin_api.apply_charter(rules(charter), None)

    def hand(source, target, *hops):
        return Signer(team, source).decide("handoff", target=target, hops=hops).json()["id"]

    left, right = hand("lead", "left"), hand("lead", "right")
    last = hand("joiner", "worker", hand("left", "joiner", left), hand("right", "joiner", right))
    worker = Signer(team, "worker")
    verdicts = [worker.decide(name, hops=[last]).json()["verdict"] for name in ("read", "write", "send")]
    assert verdicts == ["allow", "block", "block"]
    for not_a_hand_off in (new_id(), hand("intern", "left"), worker.decide().json()["id"]):
        assert worker.decide("read", hops=[not_a_hand_off]).json()["rule"] == "unknown-handoff"


def test_what_a_process_reports_cannot_refill_or_skip_a_budget(team, signer):
    team.admin_api.apply_charter(rules("budgets: [{action: ping, max: 1}, {action: pay, sum: args.n, max: 9}]"), None)

    def verdict(action):
        return signer.decide(action, content=NO_ARGUMENTS, reported=REPORT).json()["verdict"]

    assert [verdict("ping"), verdict("ping"), verdict("pay")] == ["allow", "block", "block"]
    team.admin_api.set_edge(False)
    assert signer.decide(content=NO_ARGUMENTS, reported=REPORT).status_code == 403


def test_a_group_is_committed_together_and_one_bad_job_fails_alone(monkeypatch):
    monkeypatch.setattr(committer, "MAX_WAITING", 8)
    groups, release = [], threading.Event()

    def commit(jobs):
        release.wait(30)
        results = [10 // job for job in jobs]
        groups.append(list(jobs))
        return results

    async def main():
        queue = committer.Committer(commit)
        answers = asyncio.gather(*(queue.submit(n) for n in (1, 2, 5, 10, 1, 0, 2, 5, 10)), return_exceptions=True)
        release.set()
        return await answers

    answers = asyncio.run(main())
    assert [type(a) if isinstance(a, Exception) else a for a in answers] == [
        10,
        5,
        2,
        1,
        10,
        ZeroDivisionError,
        5,
        2,
        Busy,
    ]
    assert groups[0] == [1, 2, 5, 10]
