"""People change their passwords, and admins reset them."""

import re

import pytest

from tests.server.servers import PASSWORD, Browser, Team
from tests.support import xybern
from xybern.model.access import Forbidden
from xybern.model.admin import Conflict, NotFound
from xybern.workspace.admin.general import WorkspaceAdmin

NEW = "another long password"


def signs_in(team, name, password):
    return Browser(team.url).submit("/sign-in", name=name, password=password, next="/").status_code == 200


def is_signed_in(browser):
    return browser.get("/").url.path == "/"


def test_changing_one_needs_the_old_one_and_signs_other_browsers_out(team):
    person, other = team.person("agent"), Browser(team.url)
    other.submit("/sign-in", name=person.name, password=PASSWORD, next="/")
    for old, new in ("not the password", NEW), (PASSWORD, "short"):
        assert person.submit("/password", password=old, new=new).status_code == 400
    assert is_signed_in(other)
    assert "has been changed" in person.submit("/password", password=PASSWORD, new=NEW).text
    assert (is_signed_in(person), is_signed_in(other)) == (True, False)
    assert (signs_in(team, person.name, PASSWORD), signs_in(team, person.name, NEW)) == (False, True)


def test_an_admins_link_works_once_and_replaces_an_earlier_one(team):
    admin, person, browser = team.person(), team.person("approver"), Browser(team.url)
    earlier = xybern("people", "reset", person.name, env=team.env(team.admin_key)).stdout.strip()
    assert browser.get(earlier).status_code == 200
    path = re.search(r"/reset/\w+", admin.submit(f"/settings/people/reset?name={person.name}").text)[0]
    assert browser.get(earlier).status_code == 404
    assert "has been changed" in browser.submit(path, new=NEW).text
    assert Browser(team.url).submit(path, new=PASSWORD).status_code == 404
    assert (is_signed_in(person), signs_in(team, person.name, NEW)) == (False, True)


def test_a_link_never_opens_a_workspace_that_its_maker_does_not_run(team):
    person, elsewhere = team.person("agent"), Team(team.servers)
    path = team.admin_api.reset_password(person.name)
    elsewhere.person("admin", person.name)
    assert Browser(team.url).get(path).status_code == 404
    with pytest.raises(Forbidden, match="also belongs"):
        team.admin_api.reset_password(person.name)
    with pytest.raises(NotFound):
        team.admin_api.reset_password(elsewhere.person().name)


def test_a_link_ends_with_its_makers_access(team):
    admin, person = team.person(), team.person("approver")
    path = re.search(r"/reset/\w+", admin.submit(f"/settings/people/reset?name={person.name}").text)[0]
    team.admin_api.remove_person(admin.name)
    assert Browser(team.url).get(path).status_code == 404


def test_a_key_opens_no_other_workspace_that_its_maker_runs(team):
    admin = team.person()
    Team(team.servers).person("admin", admin.name)
    with team.operator() as operator:
        key = WorkspaceAdmin(operator.workspace, admin.name).create_key("admin", "ci", None, None)
    with pytest.raises(Forbidden, match="also belongs"):
        team.admin_api_for(key.secret).reset_password(admin.name)
    assert "/reset/" in admin.submit(f"/settings/people/reset?name={admin.name}").text


def test_a_link_ends_with_the_key_that_made_it(team):
    key, person = team.admin_api.create_key("admin", "ci", None, None), team.person()
    path = team.admin_api_for(key.secret).reset_password(person.name)
    assert Browser(team.url).get(path).status_code == 200
    team.admin_api.revoke_key(key.key.id)
    assert Browser(team.url).get(path).status_code == 404


def test_someone_who_uses_single_sign_on_gets_no_password(team):
    team.admin_api.add_person(email := f"ana@{team.name}.example", "approver")
    with pytest.raises(Conflict, match="identity provider"):
        team.admin_api.reset_password(email)


def test_a_change_that_is_sent_again_is_not_said_to_have_failed(team):
    person = team.person("agent")
    before = dict(person.cookies)
    form = dict(re.findall(r'name="(csrf|once)" value="(\w+)"', person.get("/password").text))
    for new, succeeds in (NEW, True), (NEW, True), ("yet another password", False):
        browser = Browser(team.url)  # After a double click, it never hears the first response.
        cookie = "; ".join(map("=".join, before.items()))
        page = browser.post("/password", data=form | {"password": PASSWORD, "new": new}, headers={"cookie": cookie})
        assert ("has been changed" in page.text, is_signed_in(browser)) == (succeeds, succeeds)
