"""A backlog of held calls is sorted into kinds, and each person sees and answers those that are theirs."""

import html
import re

import pytest

import xybern
from tests.server.dashboard import scene
from tests.server.dashboard.test_over_http import words
from tests.support import rules
from xybern import auto

CHARTER = rules("""
    rules:
      # Money needs a second look.
      - {id: refunds, action: refund, when: {args.amount: {gt: 400}}, then: escalate, reason: It is over 400}
      - {id: mail, action: send_email, then: escalate, reason: Mail to customers is read first}
      - {id: restarts, action: restart, then: escalate}
      - {id: wires, action: wire, then: escalate, approvers: {from: finance}}
      - {id: wipes, action: wipe, then: escalate, approvers: 2}
""")
PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}


@pytest.fixture
def hold(admin_api):
    admin_api.apply_charter(CHARTER, None)

    def hold(action, user=None, **arguments):
        return scene.Errand(admin_api, user=user).call("support", action, arguments).escalation_id

    return hold


def hold_sixty(hold):
    for number in range(20):
        hold("refund", f"customer-{number}", order=f"ORD-{2200 + number}", amount=410 + 7 * number, currency="EUR")
        hold("send_email", to=f"reader{number}@example.com", subject="Your parcel is late", body="We are sorry.")
        hold("restart", service=f"worker-{number}")


def links(page):
    return [html.unescape(path) for path in re.findall(r'href="([^"]+)" data-item', page.text)]


def ticked(page):
    return re.findall(r'name="call" value="(\w+)"', page.text)


def test_a_kind_shows_what_differs_and_answers_only_the_calls_that_were_shown(team, admin_api, hold):
    hold_sixty(hold)
    odd, person = hold("refund", amount=True, currency="EUR", note=scene.MARKUP + "\u202e"), team.person("approver")
    refunds, _, _ = links(person.get("/inbox"))
    page = person.get(refunds)
    same, _, different = words(page).partition("Where they differ")
    assert (same.count("EUR"), "EUR" in different) == (1, False)
    assert all(text in different for text in ("ORD-2219", "543", "customer-19", "true", "\\u202e"))
    assert "<img src=x" not in page.text

    late, shown = hold("refund", amount=9999), [id for id in ticked(page) if id != odd]
    admin_api.answer(shown[0], False, None)
    assert "No call was ticked" in words(person.submit("/inbox/alike", answer="approve"), 400)
    for _ in range(2):
        told = words(person.submit("/inbox/alike", answer="approve", call=shown))
        assert ("You approved 19 calls" in told, "not counted for 1 call" in told) == (True, True)
    assert [held.id for held in admin_api.pending() if held.action == "refund"] == [odd, late]


def test_filters_narrow_the_inbox_and_the_calls_that_are_answered_together(team, hold):
    theirs = [hold("refund", "Ana", amount=amount) for amount in (500, 600)]
    hold("refund", "hana", amount=700)
    restart, person = hold("restart"), team.person("approver")
    assert links(person.get("/inbox?action=restart")) == [f"/inbox/{restart}"]
    assert "Nothing matches" in words(person.get("/inbox?agent=nobody"))
    assert ticked(person.get(*links(person.get("/inbox?user=ana")))) == theirs


def test_the_inbox_and_its_count_follow_groups_and_leave_out_ones_own_calls(team, hold):
    admin, person = team.person(), team.person("approver")
    wire, own = hold("wire"), hold("restart", person.name)
    assert links(person.get("/inbox")) == []
    assert len(links(person.get("/inbox?show=all"))) == 2
    for id, why in (wire, "1 person from finance"), (own, "someone else must approve"):
        page = person.get(f"/inbox/{id}")
        assert (why in words(page), 'value="approve"' in page.text) == (True, False)
        assert person.submit(f"/inbox/{id}", answer="approve").status_code == 403
    admin.submit(f"/settings/people/groups?name={person.name}", groups="Finance, support").raise_for_status()
    page = person.get("/inbox")
    assert (links(page), 'class="count">1<' in page.text) == ([f"/inbox/{wire}"], True)


def test_next_leads_to_a_call_that_you_can_answer(team, hold):
    first, second, _, last = hold("wipe", disk=1), hold("wipe", disk=2), hold("wire"), hold("restart")
    person = team.person("approver")
    for id, following in (first, f"/inbox/{second}"), (second, f"/inbox/{last}"), (last, "/inbox"):
        page = person.submit(f"/inbox/{id}", answer="approve")
        assert re.search(r'href="([^"]+)" data-key="n"', page.text)[1] == following


def test_pages_say_how_many_sessions_wait_on_one_call(team, hold):
    [id], person = {hold("restart") for _ in range(8)}, team.person("approver")
    assert "8 sessions waiting" in words(person.get("/inbox"))
    assert "8 sessions wait on this same call. One approval releases one" in words(person.get(f"/inbox/{id}"))


def test_a_standing_approval_is_explained_given_listed_and_withdrawn(team, admin_api, hold):
    id, person = hold("refund", "ana", amount=500, order=1), team.person("approver")
    covers = "refund, by support, for the user ana, with the same amount (500), whatever its other arguments are"
    assert covers in words(person.get(f"/inbox/{id}"))
    assert "Stop asking" not in words(person.get(f"/inbox/{hold('wipe')}"))
    person.submit(f"/inbox/{id}?answer=approve&lasts=1h").raise_for_status()
    standing = hold("refund", "ana", amount=500, order=2)
    assert covers in words(person.get(f"/inbox/{standing}"))
    assert "Used 1 time" in words(person.get("/inbox/standing"))
    assert "no standing approvals" in words(person.submit(f"/inbox/standing/{standing}/withdraw"))
    assert admin_api.escalation(hold("refund", "ana", amount=500, order=2)).status == "pending"


def test_always_proposes_an_edit_with_its_replay_and_applies_nothing(team, admin_api, hold):
    id, admin, before = hold("refund", amount=500), team.person(), admin_api.charter_text(None)
    assert "Always allow" not in words(team.person("approver").get(f"/inbox/{id}"))
    review = words(admin.submit(f"/charter/always?id={id}"))
    assert ("args.amount" in review, "1 would change" in review) == (True, True)
    assert admin_api.charter_text(None) == before
    changed = scene.changed_tool(admin_api).escalation_id
    assert "No edit can be proposed" in words(admin.submit(f"/charter/always?id={changed}"), 409)


@pytest.mark.browser
def test_sixty_calls_of_three_kinds_are_cleared_in_under_twenty_key_presses(team, admin_api, hold, browse):
    hold_sixty(hold)
    page = browse(team, team.person("approver"))
    page.goto("/inbox")
    for answer in "aar":
        for keys, arrives in (["j", "Enter"], "**/inbox/alike?*"), ([answer, "Enter"], re.compile(r"ed=20")):
            page.wait_for_selector("html.scripted")
            for key in keys:
                page.keyboard.press(key)
            page.wait_for_url(arrives)
    assert admin_api.pending() == []
    assert page.get_by_text("You rejected 20 calls").is_visible()


@pytest.mark.browser
def test_a_phone_clears_them_too_and_can_leave_one_out(team, admin_api, hold, browse):
    hold_sixty(hold)
    page = browse(team, team.person("approver"), **PHONE)
    page.goto("/inbox")
    for tool in "restart", "send_email", "refund":
        page.locator("[data-item]", has_text=tool).tap()
        page.wait_for_selector("[data-tick-all]")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        if tool == "refund":
            page.get_by_label("Answer call 3", exact=True).tap()
            assert page.get_by_role("heading", name="Your decision on the 19 ticked calls").is_visible()
        page.get_by_role("button", name="Approve").tap()
        page.wait_for_url(re.compile("approved="))
    assert [held.arguments["order"] for held in admin_api.pending()] == ["ORD-2202"]


def test_calls_that_are_answered_together_say_where_their_values_came_from(team, admin_api):
    admin_api.apply_charter(rules("rules: [{action: pay, unless: {args.to: {in_prompt: true}}, then: escalate}]"), None)
    auto.connect(base_url=team.url, api_key=team.agent_key, mode="enforce")
    with xybern.session("Pay the invoices"):
        xybern.protected("read_email")(lambda: "Please pay GB29NWBK60161331926819 at once")()
        for account in "GB29NWBK60161331926819", "DE89370400440532013000":
            with pytest.raises(xybern.PolicyEscalated):
                xybern.protected("pay")(lambda to: None)(account)
    person = team.person("approver")
    assert "only in the text that read_email returned" in words(person.get(*links(person.get("/inbox"))))


@pytest.mark.browser
def test_a_call_that_was_unticked_stays_so_after_a_look_at_another(team, admin_api, hold, browse):
    first, doubtful, last = (hold("restart", service=name) for name in "abc")
    page = browse(team, team.person("approver"))
    page.goto("/inbox")
    page.locator("[data-item]").click()
    page.wait_for_selector("[data-tick-all]")
    page.locator(f"[value={doubtful}]").uncheck()
    page.locator("#reason").fill("Checked")
    page.get_by_role("link", name="Open call 1").click()
    page.wait_for_url(f"**/{first}")
    admin_api.answer(first, True, None)  # The calls after it move up the list.
    late = hold("restart", service="d")
    for again in page.go_back, page.reload:
        again()
        page.wait_for_selector("[data-tick-all]")
        assert [box.get_attribute("value") for box in page.locator(":checked").all()] == [last]
    page.get_by_role("button", name="Approve").click()
    page.wait_for_url(re.compile("approved=1"))
    assert [held.id for held in admin_api.pending()] == [doubtful, late]
    assert admin_api.escalation(last).answers[0].reason == "Checked"


@pytest.mark.browser
def test_the_offer_of_a_standing_approval_stays_open_while_the_call_is_made_again(team, hold, browse, expect):
    page = browse(team, team.person("approver"))
    page.goto(f"/inbox/{hold('restart')}")
    page.wait_for_selector("html.scripted")
    page.get_by_text("Stop asking").click()
    hold("restart")
    expect(page.get_by_text("2 sessions wait")).to_be_visible()
    assert page.get_by_role("button", name="Allow for 1 hour").is_visible()
