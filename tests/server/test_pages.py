"""Accounts, sign-in, and what guards every page."""

import re

import pytest

from tests.server.servers import PASSWORD, Browser
from xybern.model.access import Unauthenticated
from xybern.server import dashboard, web


def test_the_first_admin_is_made_by_a_link_that_works_once(lone_team):
    link = re.search(r"/join/\w+", lone_team.server.output)[0]
    lone_team.server.stop()
    second_link = re.search(r"/join/\w+", lone_team.server.start().output)[0]
    browser = Browser(lone_team.url)

    assert browser.submit(link, name="Ana", password="short").status_code == 400
    assert browser.submit(link, name="Ana", password=PASSWORD).status_code == 200

    assert [(person.name, person.role) for person in lone_team.admin_api.people()] == [("ana", "admin")]
    for used in (link, second_link):
        assert Browser(lone_team.url).submit(used, name="eve", password=PASSWORD).status_code == 404
    lone_team.server.stop()
    assert "/join/" not in lone_team.server.start().output
    assert PASSWORD.encode() not in b"".join(file.read_bytes() for file in lone_team.server.home.glob("*.db*"))


def test_a_revoked_keys_invitations_go_with_it(team):
    leaked = team.admin_api.create_key("admin", "leaked", None, None)
    links = [team.admin_api_for(leaked.secret).invite("admin"), team.admin_api.invite("admin")]
    team.admin_api.revoke_key(leaked.key.id)
    assert [Browser(team.url).get(link).status_code for link in links] == [404, 200]


def test_signing_in_and_out(team):
    name, browser = team.person().name, Browser(team.url)
    assert browser.get("/device").url.path == "/sign-in"
    assert browser.submit("/sign-in", name=name, password="not the password").status_code == 401
    before = dict(browser.cookies)

    assert browser.submit("/sign-in", name=name, password=PASSWORD, next="/device").url.path == "/device"
    signed_in = dict(browser.cookies)
    assert signed_in != before

    browser.submit("/sign-out")
    copy = Browser(team.url)
    copy.cookies.update(signed_in)
    assert copy.get("/device").url.path == "/sign-in"


@pytest.mark.parametrize("elsewhere", ["//127.0.0.1:1", "http://127.0.0.1:1", "/\\127.0.0.1:1", "/\t/127.0.0.1:1"])
def test_signing_in_leads_nowhere_else(sqlite_servers, servers, elsewhere):
    person = servers.Team(sqlite_servers).person()
    person.follow_redirects = False
    assert person.submit("/sign-in", name=person.name, password=PASSWORD, next=elsewhere).headers["location"] == "/"


def test_every_page_needs_its_role_and_every_form_its_token(team):
    stranger, admin, agent = Browser(team.url), team.person("admin"), team.person("agent")
    for page in (*web.PAGES, *dashboard.PAGES):
        path = re.sub(r"\{.*?\}", "x", page.path)
        if page.role != "anyone":
            assert stranger.request(page.method, path).url.path == "/sign-in", path
        if page.role in ("approver", "admin"):
            assert (agent.submit(path) if page.method == "POST" else agent.get(path)).status_code == 403, path
        if page.method == "POST":
            forged = admin.post(path, data={"csrf": "0" * 64})
            assert forged.status_code == 403 and "came from another site" in forged.text, path


def test_pages_cannot_be_framed_and_run_no_inline_script(team):
    response = Browser(team.url).get("/sign-in", params={"next": '"><script>alert(1)</script>'})
    policy = response.headers["content-security-policy"]
    assert "frame-ancestors 'none'" in policy and "unsafe-inline" not in policy
    assert "<script>alert" not in response.text
    assert "httponly" in response.headers["set-cookie"].lower()


def test_guessing_a_password_is_slowed(lone_team):
    name, browser = lone_team.person().name, Browser(lone_team.url)
    statuses = [browser.submit("/sign-in", name=name, password=f"guess {n}").status_code for n in range(13)]
    assert statuses[0] == 401 and statuses[-1] == 429
    assert browser.submit("/sign-in", name=name, password=PASSWORD).status_code == 429


def test_one_account_joins_two_workspaces_only_with_its_password(team, servers):
    person, other = team.person("admin"), servers.Team(team.servers)
    link = other.admin_api.invite("agent")
    assert Browser(team.url).submit(link, name=person.name, password="someone else's password").status_code == 400
    assert person.submit("/workspace", workspace=other.name).status_code == 403

    assert other.name in person.submit(link, name=person.name, password=PASSWORD).text
    assert person.submit("/workspace", workspace=team.name).status_code == 200


def start_login(team, role="agent"):
    return team.api("POST", "/auth/device/start", json={"hostname": "<b>laptop</b>", "role": role}).json()


def collect(team, login):
    return team.api("POST", "/auth/device/poll", json={"device_code": login["device_code"]}).json()


def test_a_confirmed_login_gives_its_keys_once_and_they_leave_with_the_person(team):
    person, login = team.person("approver"), start_login(team, "approver")
    asked = person.submit("/device", code=login["user_code"].lower().replace("-", " "))
    assert "&lt;b&gt;laptop" in asked.text and collect(team, login) == {"status": "pending"}

    person.submit("/device", code=login["user_code"], answer="approve", workspace=team.name)
    given = collect(team, login)
    assert given["workspace"] == team.name and collect(team, login) == {"status": "expired"}
    assert team.admin_api_for(given["cli_key"]).pending() == []
    assert team.api("GET", "/me", given["api_key"]).json()["key"]["role"] == "agent"

    team.admin_api.remove_person(person.name)
    assert person.get("/device").url.path == "/sign-in"
    with pytest.raises(Unauthenticated, match="revoked"):
        team.admin_api_for(given["api_key"]).status()


def test_a_login_gets_no_more_than_its_person_has(team, servers):
    person, login = team.person("agent"), start_login(team, "admin")
    for workspace in (team.name, servers.Team(team.servers).name):
        assert (
            person.submit("/device", code=login["user_code"], answer="approve", workspace=workspace).status_code == 403
        )
    person.submit("/device", code=login["user_code"], answer="deny")
    assert collect(team, login) == {"status": "denied"}


def test_guessing_a_code_is_slowed(team):
    person = team.person("agent")
    statuses = [person.submit("/device", code=f"BBBB-BBB{n}").status_code for n in range(14)]
    assert statuses[0] == 404 and statuses[-1] == 429
