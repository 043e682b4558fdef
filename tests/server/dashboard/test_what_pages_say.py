"""Each figure, label and search result is what its page says that it is."""

import html
import json
import re

import pytest

from benchmarks import ledgers
from tests.server.dashboard import scene
from tests.server.dashboard.test_in_a_browser import press
from tests.server.dashboard.test_over_http import words
from tests.server.dashboard.test_queries import everything
from tests.server.servers import PASSWORD, Browser
from tests.support import python, rules
from xybern.model.admin import LogQuery
from xybern.model.reports import DAY, HOUR, Search
from xybern.workspace.ledger import rollups, search
from xybern.workspace.state import controls


def link_to(page, start):
    return html.unescape(re.search(rf'(?:href|action)="({re.escape(start)}[^"]*)"', page.text)[1])


def test_a_kill_names_a_real_session_or_says_that_nothing_was_killed(team, admin_api):
    approver, request = team.person("approver"), scene.Errand(admin_api)
    request.call("billing", "read", {})
    assert "is an agent, so nothing was killed" in words(approver.submit("/agents/kill", name="billing"), 404)
    assert "nothing was killed" in words(approver.submit("/agents/kill", name="ses_typo"), 404)
    approver.submit("/agents/kill", name=request.session + " ")
    assert request.call("billing", "read", {}).verdict == "terminate"


def test_a_session_that_was_ended_for_one_key_can_still_be_killed(team, admin_api):
    with admin_api.workspace.writing() as tx:
        controls.stop(tx, "session", "shared", "It broke a rule", "a-rule", "key_one")
    shown = words(team.person("approver").get("/activity?session=shared"))
    assert "Ended only for" in shown and "Kill session" in shown and "Session killed" not in shown


def test_an_export_holds_only_whole_values_or_one_user(team, admin_api):
    nested = json.dumps({"to": "Zoë"})
    for user, value in ("c-7", "ana1@x.example"), ("c-70", "hana1@x.example"), ("a", "Jose\u0301"), ("b", nested):
        scene.Errand(admin_api, user=user).call("a", "read", {"value": value})
    approver = team.person("approver")

    def users(**filters):
        return [decision["user"] for decision in approver.get("/activity/export.json", params=filters).json()]

    assert users(q="c-7") == users(user="c-7") == users(q="ANA1@x.example") == ["c-7"]
    assert users(q="ana1@", match="part") == ["c-70", "c-7"]
    assert users(q="josé") + users(q="zoë") == ["a", "b"]
    assert "redacted, masked or erased cannot match" in words(approver.get("/activity?q=x"))


def test_a_quiet_agent_is_found_at_once_and_a_rare_text_with_one_click(team, admin_api):
    rare = scene.Errand(admin_api).call("quiet", "read", {"text": "rare"})
    ledgers.fill(admin_api.workspace, 2500, days=0)
    with admin_api.workspace.reading() as tx:
        assert [d.id for d in search.within(tx, Search(LogQuery(agent="quiet")), 50, 0).decisions] == [rare.id]
    assert rare.id in team.person("approver").get("/activity?q=rare&before=z").text


def test_a_period_is_as_long_as_its_label_and_its_links_keep_it(team, admin_api):
    ledgers.fill(admin_api.workspace, 1500, days=8)
    whole = everything(admin_api)
    with admin_api.workspace.reading() as tx:
        for span, count in (HOUR, 24), (DAY, 7):
            since, _, totals = rollups.lately(tx, span, count)
            assert 0 <= tx.now / 1e6 - since.timestamp() - span * count < 60
            assert sum(tally.decisions for tally in totals) == sum(d.time >= since for d in whole)
    approver = team.person("approver")
    scene.hostile(admin_api)
    page = approver.get("/")
    exported = approver.get(link_to(page, "/activity?verdict=allow").replace("?", "/export.json?")).json()
    assert f"Allow {len(exported)} " in words(page)


def test_budgets_and_grants_count_a_program_that_observes_and_sessions_are_linked(team, admin_api):
    many = "".join(f"  - {{id: b{n}, action: block_ip, max: 50, per: workspace, window: 1d}}\n" for n in range(10))
    admin_api.apply_charter(scene.CHARTER.replace("budgets:\n", "budgets:\n" + many), None)
    program = """
        import xybern.auto

        xybern.auto.connect(mode="observe", redact=False)

        @xybern.protected(agent="billing")
        def refund(amount): ...

        with xybern.session():
            refund(90)
    """
    python(program, env=team.env())
    request = scene.Errand(admin_api, enforced=False)
    request.hand_off("triage", "responder", "Contain it")
    request.call("responder", "block_ip", {})
    with admin_api.workspace.writing() as tx:
        tx.sql.run("DELETE FROM spends WHERE workspace = ?", tx.workspace)  # A server has none for such a program.
    approver = team.person("approver")
    assert "Show all 12" in words(approver.get("/"))
    assert "daily-refunds 90 of 3,000" in words(approver.get("/?budgets=all"))
    assert "1 of 3 used" in words(approver.get(f"/activity/chain?id={request.chain}"))
    [sent] = admin_api.log(LogQuery(agent="billing"))
    sender = re.search(r"Sent by (\S+)", words(approver.get(f"/activity/{sent.id}")))[1]
    assert [d["id"] for d in approver.get("/activity/export.json", params={"sender": sender}).json()] == [sent.id]


def test_erasing_says_what_else_goes_and_offers_the_copies(team, admin_api):
    admin, request = team.person(), scene.Errand(admin_api, "Write to ana@x.example")
    first = request.call("a", "read", {"n": 1})
    call = request.call("a", "delegate", {"task": "Mail her", "to": "ana@x.example"})
    handoff, _ = request.hand_off("a", "b", "Mail her"), request.call("b", "read", {"n": 2})
    assert "also holds the person's request" in words(admin.get(f"/activity/{first.id}"))
    assert re.findall(r'name="also" value="(\w+)"', admin.get(f"/activity/{call.id}").text) == [first.id, handoff.id]
    erased = words(admin.submit(f"/activity/{call.id}/erase", also=handoff.id))
    assert f"Erased by {admin.name}" in erased and "kept in another record" in erased
    assert "Mail her" not in admin.get("/activity/export.json").text


def test_the_warning_of_another_version_names_its_author_and_outlasts_a_replay(team, admin_api):
    admin = team.person()
    admin_api.apply_charter(rules("# two\n"), None)
    roll_back = link_to(admin.get("/charter?version=1"), "/charter/roll-back")
    admin_api.apply_charter(rules("# three\n"), None)
    review = admin.submit(roll_back)
    fields = re.findall(r'name="(text|base|reviewed)" value="([^"]*)"', review.text)
    fields = {name: html.unescape(value) for name, value in fields}
    for page in review, admin.submit("/charter/review", **fields):
        assert "operator applied version 3" in words(page, 409)
    admin.submit("/charter/apply", **fields)
    assert admin_api.charter_text(None) == scene.CHARTER


@pytest.mark.parametrize("later", ["", '  - {id: b, action: "x", then: block}\n'])
def test_an_unclosed_quote_is_shown_at_its_own_line(team, later):
    text = rules('rules:\n  - id: a\n    action: "pay\n    then: block\n' + later)
    assert "Line 5 :" in words(team.person().submit("/charter/review", text=text), 400)


def test_a_name_may_have_accents_and_spaces(team):
    link, name = team.admin_api.invite("agent"), f"José García {team.name}"
    assert Browser(team.url).submit(link, name=name, password=PASSWORD).url.path == "/"
    assert f"jose.garcia.{team.name}" in Browser(team.url).submit("/sign-in", name=name, password=PASSWORD).text


def test_a_decision_is_found_in_another_workspace_and_leads_back_to_the_search(team, admin_api, servers):
    person, path = team.person("approver"), f"/activity/{scene.refund(admin_api).id}"
    assert 'href="/activity?q=x"' in person.get(path, headers={"referer": f"{team.url}/activity?q=x"}).text
    person.submit(servers.Team(team.servers).admin_api.invite("agent"), name=person.name, password=PASSWORD)
    assert f"This is in {team.name}" in words(person.get(path))


def test_a_chains_later_page_stays_beneath_its_hand_off(team, admin_api):
    request = scene.Errand(admin_api)
    handoff = request.hand_off("a", "b", "Read it")
    request.call("b", "read_it", {})
    page = team.person("approver").get(f"/activity/chain?id={request.chain}&after={handoff.id}")
    above, beneath = page.text.split('<ol class="tree">')[1:]
    assert "Still under the hand-off from a to b" in above and "read_it" in beneath


def test_junk_is_named_as_such_and_a_receipt_fits_an_earlier_checkpoint(team, admin_api):
    admin, id = team.person(), scene.refund(admin_api).id
    assert "not a checkpoint" in words(admin.submit("/ledger/verify", checkpoint="junk"), 400)
    assert "version cannot be abc" in words(admin.get("/charter?version=abc"), 400)
    checkpoint = admin.get("/ledger/checkpoint").text
    scene.refund(admin_api, 5)
    assert admin.get(f"/ledger/receipts/{id}", params={"checkpoint": checkpoint}).json()["checkpoint"] == checkpoint


def test_a_held_call_says_who_sent_it_and_leaves_a_trace_when_it_expires(team, admin_api):
    approver = team.person("approver")
    held = scene.Errand(admin_api).call("billing", "refund", {"amount": 500}, sender="ana")
    assert "Sent by ana" in words(approver.get(f"/inbox/{held.escalation_id}"))
    with admin_api.workspace.writing() as tx:
        tx.sql.run("UPDATE escalations SET expires = ? WHERE workspace = ?", tx.now - 1, tx.workspace)
    assert "Expired refund by billing" in words(approver.get("/inbox"))


@pytest.mark.browser
def test_enter_in_the_note_applies_the_edit_and_ends_its_draft(team, admin_api, browse, expect):
    page = browse(team, team.person())
    page.goto("/charter/edit")
    page.get_by_role("textbox").fill(rules("# mine\n"))
    press(page, "Review")
    page.get_by_label("Note").press("Enter")
    expect(page.get_by_role("heading", name="Version 2 In force")).to_be_visible()
    page.wait_for_load_state()
    admin_api.apply_charter(scene.CHARTER, None)
    page.goto("/charter/edit")
    expect(page.get_by_role("textbox")).to_have_value(scene.CHARTER)


@pytest.mark.parametrize("agents", [None, ["billing"]], ids=["a shared key", "a key with sessions of its own"])
def test_a_sessions_budget_is_shown_with_its_tool_and_its_id(team, admin_api, agents):
    admin_api.apply_charter("charter: 1\ndefault: allow\nbudgets: [{action: refund, max: 10, per: session}]", None)
    program = """
        import xybern

        with xybern.session(id="chat-7"):
            xybern.authorize("refund", agent="billing")
    """
    python(program, env=team.env(team.key(agents=agents)) | {"XYBERN_MODE": "enforce"})
    assert "line 3 refund 1 of 10 Session chat-7" in words(team.person("approver").get("/"))
