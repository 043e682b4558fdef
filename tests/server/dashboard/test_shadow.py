"""The dashboard shows where the shadow Charter differs, and an admin can promote or end it."""

import re

from tests.server.dashboard import scene
from tests.server.dashboard.test_over_http import words
from tests.support import rules


def form_on(page):
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text))


def test_the_differences_are_shown_and_the_charter_is_promoted(team, admin_api):
    admin, text = team.person(), rules("rules: [{id: <b>never</b>, action: refund, then: block}]")
    assert "There is none" in words(admin.get("/charter/shadow"))
    admin_api.set_shadow(text)
    scene.refund(admin_api)
    assert "See where it differs" in words(admin.get("/charter"))
    page = admin.get("/charter/shadow")
    assert "1 would change" in words(page) and "<b>never" not in page.text
    admin.post("/charter/promote", data=form_on(page))
    assert admin_api.charter_text(None) == text
    assert "There is none" in words(admin.get("/charter/shadow"))


def test_promoting_does_not_undo_a_version_that_the_page_did_not_show(team, admin_api):
    admin, urgent = team.person(), rules("rules: [{id: stop-the-leak, action: export_logs, then: block}]")
    admin_api.set_shadow(rules(""))
    form = form_on(admin.get("/charter/shadow"))
    admin_api.apply_charter(urgent, None)
    refused = admin.post("/charter/promote", data=form)
    assert "stop-the-leak" in words(refused, 409) and admin_api.charter_text(None) == urgent
    admin.post("/charter/promote", data=form_on(refused))
    assert admin_api.charter_text(None) == rules("")


def test_a_stale_page_does_not_end_a_trial_that_it_did_not_show(team, admin_api):
    admin, newer = team.person(), rules("rules: [{id: a-newer-trial, action: refund, then: block}]")
    admin_api.set_shadow(rules(""))
    form = form_on(admin.get("/charter/shadow"))
    admin_api.set_shadow(newer)
    refused = admin.post("/charter/shadow/end", data=form)
    assert "a-newer-trial" in words(refused, 409) and admin_api.shadow_charter().text == newer
    admin.post("/charter/shadow/end", data=form_on(refused))
    assert "There is none" in words(admin.get("/charter/shadow"))


def test_ending_a_trial_that_was_promoted_meanwhile_says_so(team, admin_api):
    admin = team.person()
    admin_api.set_shadow(rules(""))
    form = form_on(admin.get("/charter/shadow"))
    admin_api.promote_shadow(admin_api.shadow_charter().since, None)
    assert "ended or put in force since you looked" in words(admin.post("/charter/shadow/end", data=form), 409)
