"""A form that is sent twice acts once, and what was typed survives an error, a sign-in and a reload."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.dashboard import scene
from tests.server.dashboard.test_in_a_browser import open_held, press
from tests.server.dashboard.test_over_http import words
from tests.server.servers import PASSWORD, Browser
from tests.support import eventually, rules

in_a_browser = pytest.mark.browser


def twice(team, person, action, page="/", **fields):
    """Send one form to two workers at once, as one browser behind a load balancer does."""
    tokens = dict(re.findall(r'name="(csrf|once|shown_in)" value="([\w-]+)"', person.get(page).text))
    headers = {"host": person.base_url.netloc.decode()}

    def send(server):
        copy = Browser(server.url)
        copy.cookies.update(dict(person.cookies))
        return copy.post(action, data=tokens | fields, headers=headers)

    with ThreadPoolExecutor() as pool:
        responses = list(pool.map(send, [team.servers[0], team.servers[-1]]))
    assert [response.status_code for response in responses] == [200, 200], responses[0].text + responses[1].text
    return responses


def test_a_form_that_makes_a_secret_makes_one_and_does_not_store_it(team, admin_api):
    admin, keys = team.person(), len(admin_api.keys())
    for action, secret in ("/settings/keys", r"xb_\w+"), ("/settings/people/invite", r"/join/\w+"):
        [made] = {re.search(secret, page.text)[0] for page in twice(team, admin, action, role="agent")}
        with admin_api.workspace.reading() as tx:
            assert not any(made.encode() in stored for (stored,) in tx.sql.rows("SELECT response FROM sent_forms"))
    assert len(admin_api.keys()) == keys + 1 and words(admin.get("/settings")).count("Made by") == 1
    twice(team, admin, "/settings/keys", role="agent")  # This is a new copy of the page.
    assert len(admin_api.keys()) == keys + 2


def test_the_second_copy_of_a_form_reports_the_success_of_the_first(team, admin_api):
    admin, id = team.person(), scene.refund(admin_api).escalation_id
    twice(team, admin, f"/inbox/{id}", answer="approve")
    twice(team, admin, "/charter/apply", text=rules(""), base=1)
    assert len(admin_api.charter_history()) == 2 and len(admin_api.escalation(id).answers) == 1
    code = team.api("POST", "/auth/device/start", json={"hostname": "laptop"}).json()["user_code"]
    twice(team, admin, "/device", code=code, answer="approve", workspace=team.name)
    twice(team, admin, "/settings/workspaces", name=f"{team.name}-new")
    link = admin_api.invite("approver")
    for page in twice(team, Browser(team.url), link, link, name=f"{team.name}-ana", password=PASSWORD):
        assert page.url.path == "/"


def test_an_invitation_can_be_withdrawn(team):
    admin, link = team.person(), team.admin_api.invite("admin")
    [action] = re.findall(r'action="([^"]*/withdraw)"', admin.get("/settings").text)
    assert "Made by" not in words(admin.submit(action))
    assert Browser(team.url).get(link).status_code == 404


def test_the_key_form_keeps_its_values_and_asks_about_a_name_with_a_space(team):
    page = team.person().submit("/settings/keys", role="agent", name="ci", agents="alpha beta", days=30)
    assert "Put commas between names" in words(page, 400) and "`" not in words(page, 400)
    assert all(kept in page.text for kept in ('value="ci"', 'value="alpha beta"', 'value="30" selected'))


def test_an_expired_key_can_be_revoked_to_free_its_agents_names(team):
    admin, key = team.person(), team.admin_api.create_key("agent", None, ["billing"], 0.001).key
    eventually(lambda: "Expired" in words(admin.get("/settings/keys")))
    assert f"/settings/keys/{key.id}/revoke" in admin.get("/settings/keys").text


def sign_in(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")


@in_a_browser
def test_an_answer_after_the_sign_in_has_ended_is_reported_and_kept(team, admin_api, browse, expect):
    person, id = team.person("approver"), scene.refund(admin_api).escalation_id
    page = browse(team, person)
    open_held(page, id, expect)
    page.get_by_label("Reason").fill("Checked twice")
    person.submit("/sign-out")
    expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    sign_in(page, person.name)
    expect(page.get_by_label("Reason")).to_have_value("Checked twice")
    assert admin_api.escalation(id).answers == []
    page.get_by_role("button", name="Approve", exact=True).dblclick()
    expect(page.get_by_text("approved just now: Checked twice")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


@in_a_browser
def test_two_tabs_sign_in_and_an_export_asks_for_a_sign_in(team, browse, expect):
    name, first = team.person().name, browse(team)
    second = first.context.new_page()
    tabs = {"Ledger": first, "Activity": second}
    for title, tab in tabs.items():
        tab.goto(f"/{title.lower()}")
    for title, tab in tabs.items():
        sign_in(tab, name)
        expect(tab.get_by_role("heading", name=title, exact=True)).to_be_visible()
    second.context.clear_cookies()
    second.get_by_role("link", name="CSV").click()
    expect(second.get_by_role("heading", name="Sign in")).to_be_visible()


@in_a_browser
def test_an_edit_of_the_charter_is_kept_until_it_is_applied_or_discarded(team, admin_api, browse, expect):
    page, edited = browse(team, team.person()), rules("# mine\n")
    text = page.get_by_label("The Charter's text")
    page.goto("/charter/edit")
    text.fill("charter: 2")
    page.reload()
    expect(text).to_have_value("charter: 2")
    press(page, "Discard it")
    expect(text).to_have_value(scene.CHARTER)
    page.wait_for_load_state()
    text.fill("charter: 2")
    press(page, "Review")
    expect(page.get_by_role("alert")).to_be_visible()
    page.wait_for_url("**/charter/edit")
    text.fill(edited)
    press(page, "Review")
    expect(page.get_by_role("button", name="Apply")).to_be_visible()
    page.wait_for_load_state()
    page.go_back()
    expect(text).to_have_value(edited)

    admin_api.apply_charter(rules("# theirs\n"), None)
    page.goto("/charter/edit")
    expect(text).to_have_value(edited)
    press(page, "Review")
    expect(page.get_by_role("alert")).to_contain_text("applied version 2")


@in_a_browser
def test_a_form_is_kept_after_an_error_and_cleared_after_success(team, browse, expect):
    page, keys = browse(team, team.person()), len(team.admin_api.keys())
    page.goto("/settings/notifications")
    page.get_by_label("URL").fill("ftp://127.0.0.1/hook")
    press(page, "Add it")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.get_by_label("URL")).to_have_value("ftp://127.0.0.1/hook")
    page.goto("/settings/keys")
    page.get_by_placeholder("production").fill("ci")
    press(page, "Make the key")
    expect(page.get_by_text("Copy the key now")).to_be_visible()
    page.wait_for_load_state()
    page.reload()
    expect(page.get_by_placeholder("production")).to_have_value("")
    assert len(team.admin_api.keys()) == keys + 1


@in_a_browser
def test_a_word_that_begins_with_two_shortcuts_does_not_answer_the_next_call(team, admin_api, browse, expect):
    mine, other = scene.refund(admin_api).escalation_id, scene.incident(admin_api).escalation_id
    page = browse(team, team.person("approver"))
    page.clock.set_fixed_time(time.time())
    open_held(page, mine, expect)
    page.keyboard.type("aFine\n")
    expect(page.get_by_text("Approved. It runs once")).to_be_visible()
    expect(page.locator("html.scripted")).to_be_attached()
    page.keyboard.press("n")
    page.wait_for_url(f"**/{other}")
    expect(page.locator("html.scripted")).to_be_attached()
    page.keyboard.type("ames differ\n")
    page.keyboard.press("Escape")
    page.keyboard.type("rOn purpose\n")
    expect(page.get_by_text("Rejected. It did not run")).to_be_visible()
    assert [answer.reason for answer in admin_api.escalation(other).answers] == ["On purpose"]


@in_a_browser
def test_the_sidebar_follows_the_mode_and_the_tabs_fit_a_phone(team, admin_api, browse, expect):
    page = browse(team, team.person(), viewport={"width": 360, "height": 800})
    page.goto("/settings")
    expect(page.get_by_role("link", name="Notifications")).to_be_in_viewport(ratio=1)
    admin_api.set_mode("enforce")
    expect(page.locator("#mode-now")).to_have_text("Enforcing")


@in_a_browser
@pytest.mark.parametrize("width", [360, 1280])
def test_the_badge_is_clear_of_the_logo_and_labels_can_be_read(team, browse, width):
    page = browse(team, team.person(), viewport={"width": width, "height": 800})
    page.goto("/")
    logo = page.locator(".brand").evaluate(
        "brand => { const all = new Range(); all.selectNodeContents(brand); return all.getBoundingClientRect() }"
    )
    badge = page.locator("#mode-now").bounding_box()
    assert max(badge["x"] - logo["right"], badge["y"] - logo["bottom"]) >= 6
    labels = page.locator("nav[aria-label=Main] a > span:not(.count)")
    assert min(labels.evaluate_all("all => all.map(label => parseFloat(getComputedStyle(label).fontSize))")) >= 11.5
