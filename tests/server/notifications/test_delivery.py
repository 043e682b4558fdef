"""From a held call to a message, through real servers."""

import re

import pytest
from standardwebhooks import Webhook

from tests.server.fixtures import POSTGRES
from tests.support import eventually, python, rules
from xybern.workspace.state import webhook_queue

pytestmark = pytest.mark.slow

PAGE = "/settings/notifications"
CHARTER = rules("rules: [{action: 'isolate*', then: escalate, reason: Ask first}]")
ALLOW_LOOPBACK = ["--notify-internal", "127.0.0.1"]


@pytest.fixture(scope="module", params=["sqlite", POSTGRES])
def replicas(request, servers, tmp_path_factory):
    home = tmp_path_factory.mktemp("server")
    db = request.getfixturevalue("cluster").database() if request.param == "postgres" else None
    with servers.running(*(servers.Server(home, db, ALLOW_LOOPBACK) for _ in range(2))) as started:
        yield started


class Office:
    def __init__(self, team):
        self.team, self.admin = team, team.person()
        team.admin_api.apply_charter(CHARTER, None)

    @property
    def page(self):
        return self.admin.get(PAGE).text

    def add(self, url, kind="webhook", groups=""):
        """Gives a webhook's secret."""
        added = self.admin.submit(PAGE, page=PAGE, kind=kind, url=url, groups=groups).raise_for_status()
        return next(iter(re.findall(r"whsec_[\w+/=]+", added.text)), None)

    def press(self, button):
        return self.admin.submit(re.search(rf'action="({PAGE}/\w+/{button})"', self.page)[1], page=PAGE)

    def hold(self, action="isolate", agent="clerk", **arguments):
        body = {"action_type": action, "agent_id": agent, "metadata": arguments}
        return self.team.api("POST", "/enforce/intercept", json=body).json()["escalation_id"]

    def drained(self):
        eventually(lambda: not re.search(r"\d+ waiting", self.page))


@pytest.fixture
def office(servers, replicas):
    return Office(servers.Team(replicas))


def test_a_webhook_is_signed_and_links_to_the_page(office, receiver):
    secret = office.add(receiver.url)
    id = office.hold(host="prod-db-1")
    [post] = receiver.received(1)
    event = Webhook(secret).verify(post.body, post.headers)
    assert (event["type"], event["data"]["id"], event["data"]["reason"]) == ("escalation.opened", id, "Ask first")
    assert event["data"]["url"] == f"{office.team.url}/inbox/{id}"
    assert b"prod-db-1" not in post.body
    assert "prod-db-1" in office.admin.get(event["data"]["url"]).text


def test_a_destination_for_a_group_hears_only_of_the_calls_that_name_it(office, receivers):
    held = "rules: [{action: wire, then: escalate, approvers: {from: finance}}, {action: isolate, then: escalate}]"
    office.team.admin_api.apply_charter(rules(held), None)
    finance, security, everyone = receivers(), receivers(), receivers()
    for receiver, groups in (finance, "legal, Finance"), (security, "security"), (everyone, ""):
        office.add(receiver.url, groups=groups)
    office.hold("isolate")
    wire = office.hold("wire")
    office.drained()
    assert [(post.json["data"]["id"], post.json["data"]["groups"]) for post in finance.posts] == [(wire, ["finance"])]
    assert (len(security.posts), len(everyone.posts)) == (0, 2)


def test_each_escalation_is_announced_once_and_only_in_its_workspace(servers, replicas, office, receivers):
    ours, theirs = receivers(), receivers()
    office.add(ours.url)
    Office(servers.Team(replicas)).add(theirs.url)
    ids = {office.hold(host=n % 30) for n in range(60)}
    office.drained()
    assert sorted(post.json["data"]["id"] for post in ours.posts) == sorted(ids)
    assert (len(ids), theirs.posts) == (30, [])


def test_names_stay_text_in_slack(office, receiver):
    office.add(receiver.url, "slack")
    id = office.hold("isolate <!channel> *now* <https://evil.example|Review>\u202e\n" + "&" * 900, agent="<@U1>")
    message = receiver.received(1)[0].json
    *texts, link = (block["text"] for block in message["blocks"])
    assert link["text"] == f"<{office.team.url}/inbox/{id}|Review it in Xybern>"
    assert ({text["type"] for text in texts}, message["mrkdwn"]) == ({"plain_text"}, False)
    assert "&lt;!channel&gt;" in message["text"]
    for text in (message, *texts):
        assert not set("<>\u202e\n") & set(text["text"])
        assert len(text["text"]) < 3000


def test_a_failure_is_shown_and_tried_again(office, receiver):
    secret = office.add(receiver.url)
    receiver.answers.append((500, {}))
    office.hold()
    first, second = receiver.received(2)
    assert (first.headers["webhook-id"], first.body) == (second.headers["webhook-id"], second.body)
    assert first.headers["webhook-timestamp"] < second.headers["webhook-timestamp"]
    Webhook(secret).verify(second.body, second.headers)
    office.drained()
    assert "It answered 500" in office.page
    assert "Working" in office.page


def test_a_receiver_that_hangs_holds_up_nothing_else(office, receivers):
    stuck, other = receivers(), receivers()
    stuck.awake.clear()
    office.add(stuck.url)
    office.add(other.url)
    office.hold(host=1)
    stuck.received(1)
    office.hold(host=2)
    assert len(other.received(2)) == 2


def test_what_has_been_answered_is_not_tried_again(office, receiver):
    office.add(receiver.url)
    receiver.answers.append((500, {}))
    receiver.awake.clear()
    id = office.hold()
    receiver.received(1)
    office.team.admin_api.answer(id, False, None)
    receiver.awake.set()
    office.drained()
    assert [post.json["type"] for post in receiver.posts] == ["escalation.opened", "escalation.answered"]


@pytest.mark.parametrize("approved", [True, False])
def test_an_answer_is_announced_to_webhooks_until_it_arrives(office, receivers, approved):
    receiver, slack = receivers(), receivers()
    secret = office.add(receiver.url)
    office.add(slack.url, "slack")
    id = office.hold(host="prod-db-1")
    office.drained()
    receiver.answers.append((500, {}))
    office.team.admin_api.answer(id, approved, "About prod-db-1")
    opened, failed, post = receiver.received(3)
    event = Webhook(secret).verify(post.body, post.headers)
    assert (event["type"], event["data"]["id"], event["data"]["approved"]) == ("escalation.answered", id, approved)
    assert opened.headers["webhook-id"] != post.headers["webhook-id"] == failed.headers["webhook-id"]
    assert b"prod-db-1" not in post.body
    office.drained()
    assert len(slack.posts) == 1


def test_gone_switches_it_off_until_a_test_succeeds(office, receiver):
    office.add(receiver.url)
    receiver.answers += [(410, {}), (404, {})]
    office.hold(host=1)
    eventually(lambda: "Switched off" in office.page)
    office.hold(host=2)
    assert "The test was not delivered. It answered 404" in office.press("test").text
    assert "was delivered" in office.press("test").text
    last = office.hold(host=3)
    assert [post.json["data"].get("id") for post in receiver.received(4)[1:]] == [None, None, last]
    assert "Nobody yet" in office.press("remove").text


@pytest.mark.parametrize(("status", "code"), [(404, "no_service"), (403, "invalid_token")])
def test_a_webhook_that_slack_has_withdrawn_is_switched_off_with_its_reason(office, receiver, status, code):
    office.add(receiver.url, "slack")
    receiver.answers.append((status, {}, code.encode()))
    office.hold()
    eventually(lambda: "Switched off" in office.page)
    assert f"It answered {status} ({code})" in office.page


def test_a_message_that_slack_refuses_is_dropped_and_one_that_a_firewall_refuses_is_not(office, receiver):
    office.add(receiver.url, "slack")
    receiver.answers += [(403, {}, b"<h1>Blocked</h1>"), (400, {}, b"invalid_blocks")]
    office.hold()
    office.drained()
    assert len(receiver.posts) == 2 and "invalid_blocks" in office.page and "Switched off" not in office.page


@pytest.mark.parametrize("kind", ["slack", "webhook"])
def test_only_slack_is_held_to_one_message_a_second(office, kind, receiver):
    office.add(receiver.url, kind)
    with office.team.operator() as admin_api:
        with admin_api.workspace.reading() as tx:
            [destination] = webhook_queue.listing(tx)
        place, start = (admin_api.workspace.id, destination.id), 2**61  # no running server finds these due
        with admin_api.workspace.store.writing(None) as sql:
            sql.insert("notices", [(*place, f"esc_{n}", "opened", 0, start) for n in range(9)])

            def claims_at(seconds):
                return webhook_queue.claim(sql, *place, start + int(seconds * 1e6), 60)

            first, while_sending = claims_at(0), claims_at(0.1)
            webhook_queue.finish(sql, first)
            webhook_queue.note_attempt(sql, *place, None, start + 200_000)
            claimed = [bool(each) for each in (while_sending, claims_at(1.1), claims_at(1.3))]
    assert claimed == [kind != "slack", kind != "slack", True]


def test_only_its_own_admins_manage_them(servers, replicas, office, receiver):
    office.add(receiver.url)
    path = re.search(rf'action="({PAGE}/\w+)/test"', office.page)[1]
    for person, status in ((office.team.person("approver"), 403), (servers.Team(replicas).person(), 404)):
        assert [person.submit(f"{path}/{button}").status_code for button in ("test", "remove")] == [status] * 2
    assert receiver.posts == []


def test_loopback_is_refused_by_default(lone_team, receiver):
    office = Office(lone_team)
    refused = office.admin.submit(PAGE, page=PAGE, kind="slack", url=receiver.url)
    assert (refused.status_code, "--notify-internal" in refused.text) == (400, True)
    office.add(receiver.url.replace("127.0.0.1", "localhost"))
    office.hold()
    eventually(lambda: "an internal one" in office.page)
    assert receiver.posts == []


def test_an_embedded_hold_is_sent_when_the_server_is_back_and_no_secret_is_kept_in_clear(servers, home, receiver):
    with servers.running(servers.Server(home, options=ALLOW_LOOPBACK)) as [server]:
        office = Office(servers.Team([server], "default"))
        secret = office.add(receiver.url)
        server.stop()
        held = python("import xybern; xybern.authorize('isolate', {})", env={"XYBERN_MODE": "enforce"}, check=False)
        server.start()
        assert receiver.received(1)[0].json["data"]["id"] in held.stderr
        kept = office.page.encode() + b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert b"notification.add" in kept
    assert secret.removeprefix("whsec_").encode() not in kept
    assert b"t0ps3cret" not in kept
