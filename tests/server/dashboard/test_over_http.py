"""The pages over plain HTTP. Each route's role and each form's token are tested in tests/server/test_pages.py."""

import csv
import html
import io
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from benchmarks import ledgers
from tests.server.dashboard import scene
from tests.server.servers import PASSWORD, Browser
from tests.support import rules
from xybern.model.access import Unauthenticated
from xybern.model.admin import LogQuery
from xybern.model.origins import Source, ValueOrigin
from xybern.server import dashboard
from xybern.workspace.directory import agents


def words(response, status=200):
    """What a reader sees."""
    assert response.status_code == status, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text.partition("<main")[2])).split())


def test_every_form_needs_an_admin_but_those_that_answer_kill_or_verify():
    lesser = {page.path: page.role for page in dashboard.PAGES if page.method == "POST" and page.role != "admin"}
    answering = ["/inbox/{id}", "/inbox/alike", "/inbox/standing/{id}/withdraw"]
    assert lesser == dict.fromkeys([*answering, "/agents/kill", "/ledger/verify"], "approver")


def test_every_page_is_served_empty_and_full_with_nothing_inline_or_from_elsewhere(team):
    admin = team.person()
    pages = [admin.get(path) for path in scene.SECTIONS.values()]
    with team.operator() as admin_api:
        pages += [admin.get(path) for path in scene.fill(admin_api).values()]
    for page in pages:
        assert words(page)
        assert not re.search(r'<style|\sstyle=|<script(?![^>]* src="/)|\son\w+=|(?:src|href)="(?![/#])', page.text)


def test_restore_on_a_killed_session_leaves_an_agent_of_that_name_revoked(team, admin_api):
    admin = team.person()
    admin_api.kill("billing", None)
    admin_api.revoke("billing", None)
    [action] = re.findall(r'action="(/agents/restore[^"]*)"', admin.get("/activity?session=billing").text)
    admin.submit(html.unescape(action))
    with admin_api.workspace.reading() as tx:
        state = admin_api.workspace.state(tx)
    assert (list(state.killed), list(state.revoked)) == ([], ["billing"])


def test_the_overview_counts_what_the_ledger_holds(team):
    with team.operator() as admin_api:
        scene.fill(admin_api)
    verdicts = [decision.verdict for decision in team.admin_api.log(LogQuery())]
    shown = words(team.person("approver").get("/?period=week"))
    assert " ".join(f"{v.title()} {verdicts.count(v)}" for v in ("allow", "escalate", "block", "terminate")) in shown
    assert "daily-refunds 1,685 of 3,000" in shown and "blocks-an-hour 1 of 20" in shown
    assert "Observing whatever the switch says crewai: its tools are not hooked" in shown


def test_the_overview_says_what_observing_let_through_and_switches_the_mode(team, admin_api):
    for enforced in False, False, True:
        scene.Errand(admin_api, enforced=enforced).call("responder", "export_logs", {"destination": "x.example"})
    admin = team.person()
    assert "export_logs by responder, under logs-stay-home Would block 2" in words(admin.get("/"))
    admin.submit("/mode?mode=enforce")
    assert admin.submit("/mode?mode=off").status_code == 400
    assert team.admin_api.status().mode == "enforce"


def test_markup_and_hidden_characters_stay_text_on_every_page(team, admin_api):
    held, admin = scene.hostile(admin_api), team.person()
    admin_api.apply_charter(scene.CHARTER + f"# {scene.MARKUP}\n", scene.MARKUP)
    admin_api.create_key("agent", scene.MARKUP, [scene.MARKUP], None)
    paths = [
        *("/", "/inbox", "/activity", "/agents", "/charter", "/charter/edit", "/settings/keys"),
        *(f"/inbox/{held.escalation_id}", f"/activity/{held.id}", f"/activity/chain?id={held.chain}"),
        *("/agents/detail?" + urlencode({"name": held.agent}), "/activity?" + urlencode({"q": scene.MARKUP})),
    ]
    for page in [*map(admin.get, paths), admin.submit("/charter/review", text=scene.CHARTER, base=2)]:
        assert "<img src=x" in words(page), page.url
        assert not re.search("<img src=x|<script>|\u202e|\u200b", page.text), page.url
    assert "mixes alphabets" in words(admin.get(f"/inbox/{held.escalation_id}"))


@pytest.mark.parametrize("note", ["x" * 300_000 + " END", [*range(5000), "END"], [[[[[[{"deep": "END"}]]]]]]], ids=len)
def test_stored_arguments_are_shown_whole(team, admin_api, note):
    held = scene.refund(admin_api, note=note)
    assert "END" in words(team.person("approver").get(f"/inbox/{held.escalation_id}")).partition("Your decision")[0]


def test_an_approver_is_told_when_arguments_are_too_long_to_store(team, admin_api):
    approver = team.person("approver")
    for length, is_told in (10, False), (2_000_000, True):
        held = scene.refund(admin_api, note="x" * length)
        assert ("Only part of the arguments" in words(approver.get(f"/inbox/{held.escalation_id}"))) is is_told


def test_an_approver_reads_where_a_value_came_from_as_text(team, admin_api):
    origin = ValueOrigin("<b>A1", False, (Source("read_email", "text", 3),), flagged=True)
    held = scene.Errand(admin_api).call("billing", "refund", {"amount": 500, "to": "<b>A1"}, origins=(origin,))
    page = team.person("approver").get(f"/inbox/{held.escalation_id}").text
    assert "“&lt;b&gt;A1” appears only in the text that read_email returned in step 3." in page


def test_an_approver_is_told_of_redacted_arguments_and_shown_a_changed_tool(team, admin_api):
    approver, redacted = (
        team.person("approver"),
        scene.Errand(admin_api).call("billing", "refund", {"amount": 500}, redact=True),
    )
    assert "The arguments cannot be shown" in words(approver.get(f"/inbox/{redacted.escalation_id}"))
    changed = scene.changed_tool(admin_api)
    assert "id_rsa" in changed.reason
    assert changed.reason in words(approver.get(f"/inbox/{changed.escalation_id}"))


def test_of_two_answers_at_once_one_wins_and_the_other_is_told(team, admin_api):
    id, people = scene.refund(admin_api).escalation_id, [team.person("approver") for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        pages = pool.map(
            lambda person, answer: person.submit(f"/inbox/{id}", answer=answer), people, ["approve", "reject"]
        )
        won, lost = sorted(pages, key=lambda page: page.status_code)
    [answer] = team.admin_api.escalation(id).answers
    assert answer.by in words(won)
    assert re.search(f"Your answer was not counted.* by {answer.by}", words(lost, 409))


def test_one_person_is_not_two_approvers_and_a_blank_answer_is_none(team, admin_api):
    path, person = f"/inbox/{scene.incident(admin_api).escalation_id}", team.person("approver")
    assert person.submit(path).status_code == 400
    assert "1 of 2 approvals" in words(person.submit(path, answer="approve"))
    assert "already approved" in words(person.submit(path, answer="approve"), 409)
    assert team.admin_api.pending()


def test_a_link_leads_into_its_own_workspace_only_for_those_who_approve_there(team, admin_api, servers):
    path, other = f"/inbox/{scene.refund(admin_api).escalation_id}", servers.Team(team.servers)
    assert other.person().get(path).status_code == 404
    assert team.person("agent").get(path).status_code == 403

    person = team.person("approver")
    person.submit(other.admin_api.invite("agent"), name=person.name, password=PASSWORD)
    assert f"This is in {team.name}" in words(person.get(path))
    assert "ORD-2291" in words(person.submit("/workspace", workspace=team.name, next=path))


def test_an_old_tab_cannot_act_on_another_workspace(team):
    admin, name = team.person(), f"{team.name}-new"
    assert f'name="shown_in" value="{team.name}"' in admin.get("/").text
    assert "Observing" in admin.submit("/settings/workspaces", name=name).text
    assert admin.submit("/mode?mode=enforce", shown_in=team.name).status_code == 409
    assert "Start enforcing" in words(admin.get("/"))


def test_a_chain_is_a_tree_with_its_grants(team, admin_api):
    page = team.person("approver").get(f"/activity/chain?id={scene.incident(admin_api).chain}")
    above, beneath = page.text.split('<ol class="tree">')[1:]
    assert "lookup_ip" in above and "1 of 3 used" in above
    assert "Logs go only to our own hosts" in beneath and "lookup_ip" not in beneath


def test_agents_that_pass_work_back_and_forth_are_all_shown(team, admin_api):
    request, approver = scene.Errand(admin_api), team.person("approver")
    for turn in range(205):
        request.hand_off(*("ab" if turn % 2 else "ba"), f"turn-{turn}.")
    first = approver.get(f"/activity/chain?id={request.chain}")
    later = approver.get(html.unescape(re.search(r'href="([^"]*)" rel="next"', first.text)[1]))
    assert re.findall(r"turn-(\d+)", words(first) + words(later)) == list(map(str, range(205)))
    assert "b a 103 0 a b 102 0" in words(approver.get("/agents"))


def test_the_role_agent_sees_only_what_it_sent(team, admin_api):
    person, request = team.person("agent"), scene.Errand(admin_api, "theirs")
    theirs = request.call("a", "read", {"whose": "theirs"}, sender="someone")
    mine = request.call("a", "read", {"whose": "mine"}, sender=person.name)
    for path in "", "?q=whose", "/export.csv", "/export.json", f"/chain?id={mine.chain}", f"/{mine.id}":
        page = person.get("/activity" + path).text
        assert "mine" in page and "theirs" not in page, path
    assert person.get(f"/activity/{theirs.id}").status_code == 404
    assert "Rules that fire most" not in words(person.get("/"))


def test_paging_and_exports_give_each_decision_once(team, admin_api):
    ledgers.fill(admin_api.workspace, 2500)
    approver, path, paged = team.person("approver"), "/activity?agent=billing", []
    expected = [decision.id for decision in team.admin_api.log(LogQuery(agent="billing", newest_first=True))]
    while path:
        page = approver.get(path).text
        paged += re.findall(r'href="/activity/(rec_\w+)', page)
        path = html.unescape("".join(re.findall(r'href="([^"]*)" rel="next"', page)))
    assert len(expected) > 50 and paged == expected

    as_json, as_csv = (approver.get(f"/activity/export.{kind}?agent=billing") for kind in ("json", "csv"))
    assert [decision["id"] for decision in as_json.json()] == expected
    assert [row["id"] for row in csv.DictReader(io.StringIO(as_csv.content.decode("utf-8-sig")))] == expected
    assert as_csv.headers["transfer-encoding"] == as_json.headers["transfer-encoding"] == "chunked"
    assert approver.get("/activity/export.json?until=2001-01-01").json() == []


def test_an_export_holds_no_formula_and_hides_nothing(team, admin_api):
    names = ["=1+1", "+1", "-1", "@SUM(1)", " =1", "\t=1", "\r=1", "\uff1d1", 'a",=1', "a\n=1", "a\u202e"]
    for name in names:
        scene.Errand(admin_api, user=name).call("a", "read", {"text": name})
    approver = team.person("approver")
    rows = list(csv.DictReader(io.StringIO(approver.get("/activity/export.csv").content.decode("utf-8-sig"))))
    assert [row["user"] for row in reversed(rows)] == [
        *("'=1+1", "'+1", "'-1", "'@SUM(1)", "' =1", "\\t=1", "\\r=1", "'\uff1d1", 'a",=1', "a\\n=1", "a\\u202e")
    ]
    exported = approver.get("/activity/export.json")
    assert exported.text.isascii() and [d["arguments"]["text"] for d in reversed(exported.json())] == names


@pytest.mark.parametrize(
    ("path", "status"),
    [
        *((f"/activity?{query}", 400) for query in ("verdict=maybe", "since=soon", "q=" + "x" * 501)),
        *((path, 400) for path in ("/activity/export.xml", "/inbox?page=0", "/charter?version=" + "9" * 30)),
        *((path, 404) for path in ("/activity/rec_0", "/activity/chain?id=%00", "/charter?version=7", "/inbox/x")),
        *(
            (path, 200)
            for path in ("/activity?since=0001-01-01&until=9999-12-31", "/activity?before=x", "/inbox?page=9")
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_odd_addresses(team, admin_api, path, status):
    assert team.person().get(path).status_code == status


def test_revoking_and_restoring(team, admin_api):
    admin, request = team.person(), scene.Errand(admin_api)
    request.call("billing", "read", {})
    assert "It leaked" in words(admin.submit("/agents/revoke?name=billing", reason="It leaked"))
    assert request.call("billing", "read", {}).verdict == "terminate"
    admin.submit("/agents/restore?name=billing")
    assert request.call("billing", "read", {}).verdict == "allow"


def test_a_decision_has_a_receipt_and_can_be_erased(team, admin_api):
    admin, path = team.person(), f"/activity/{scene.refund(admin_api, 5, note='private').id}"
    assert "private" in admin.get(re.search(r"/ledger/receipts/\w+", admin.get(path).text)[0]).text
    assert f"Erased by {admin.name}" in words(admin.submit(f"{path}/erase"))


def test_an_agents_keys_are_shown_until_they_are_retired(team, admin_api):
    with admin_api.workspace.writing() as tx:
        agents.enrol(tx, "billing", bytes(32), "operator")
    admin = team.person()
    assert "Ed25519 AAAA" in words(admin.get("/agents/detail?name=Billing"))
    assert "It has no key in use" in words(admin.submit("/agents/retire-keys?name=billing"))


def test_a_charter_is_applied_only_if_it_loads_passes_its_tests_and_undoes_nothing_unseen(team, admin_api):
    admin = team.person()
    failing = rules("tests:\n  - {action: pay, expect: block}\n")
    assert "Line 4 : this test expects block" in words(admin.submit("/charter/apply", text=failing, base=1), 400)
    assert "Line 3" in words(admin.submit("/charter/apply", text=rules("rulez: []"), base=1), 400)
    assert "operator applied version 1" in words(admin.submit("/charter/apply", text=rules(""), base=0), 409)
    assert len(team.admin_api.charter_history()) == 1

    admin.submit("/charter/apply", text=rules("").replace("\n", "\r\n"), base=1)
    assert team.admin_api.charter_text(None) == rules("")
    review = admin.submit("/charter/roll-back?version=1").text
    fields = re.findall(r'<input (?:type="hidden" )?name="(text|base|note)" value="([^"]*)"', review)
    admin.submit("/charter/apply", **{name: html.unescape(value) for name, value in fields})
    assert team.admin_api.charter_text(None) == scene.CHARTER
    assert team.admin_api.charter_history()[-1].note == "Rolled back to version 1"


def test_a_draft_and_a_replay_say_what_redaction_keeps_from_them(team, admin_api):
    scene.Errand(admin_api).call("billing", "refund", {"amount": 5}, redact=True)
    admin = team.person()
    draft = words(admin.submit("/charter/learn", reach="all"))
    assert "What could not be learned" in draft and "redact=False" in draft and "refund" in draft
    assert "1 cannot be replayed" in words(admin.submit("/charter/review", text=scene.CHARTER, base=1))
    assert len(team.admin_api.charter_history()) == 1


def test_people_are_invited_demoted_and_removed(team):
    admin, other = team.person(), team.person()
    link = re.search(r"/join/\w+", other.submit("/settings/people/invite", role="admin").text)[0]
    login = team.api("POST", "/auth/device/start", json={"hostname": "laptop", "role": "admin"}).json()
    other.submit("/device", code=login["user_code"], answer="approve", workspace=team.name)
    keys = team.api("POST", "/auth/device/poll", json={"device_code": login["device_code"]}).json()

    admin.submit(f"/settings/people/role?name={other.name}", role="approver")
    assert other.get("/settings").status_code == 403 and Browser(team.url).get(link).status_code == 404
    assert team.admin_api_for(keys["api_key"]).status()
    with pytest.raises(Unauthenticated):
        team.admin_api_for(keys["cli_key"]).status()

    for change in "role", "remove":
        assert admin.submit(f"/settings/people/{change}?name={admin.name}", role="agent").status_code == 409
    admin.submit(f"/settings/people/remove?name={other.name}")
    assert [person.name for person in team.admin_api.people()] == [admin.name]


def test_a_key_is_shown_once_and_can_be_revoked(team):
    admin = team.person()
    secret = re.search(r"xb_\w+", admin.submit("/settings/keys", role="agent", agents="a, b-*", days=7).text)[0]
    key = team.admin_api.keys()[-1]
    assert key.agents == ("a", "b-*") and (key.expires - key.created).days in (6, 7)
    assert secret not in admin.get("/settings/keys").text and team.admin_api_for(secret).status()
    admin.submit(f"/settings/keys/{key.id}/revoke")
    with pytest.raises(Unauthenticated):
        team.admin_api_for(secret).status()


def test_making_a_workspace_never_takes_over_one_that_exists(team, servers):
    admin, other = team.person(), servers.Team(team.servers)
    for name in other.name, other.name.upper(), "default", "a b":
        assert admin.submit("/settings/workspaces", name=name).status_code == 400
    assert not other.admin_api.people()
    admin.submit("/settings/edge?allowed=false")
    assert not team.admin_api.status().edge
