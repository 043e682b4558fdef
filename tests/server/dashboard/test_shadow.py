"""The dashboard shows where the shadow Charter differs, and an admin can promote it."""

from tests.server.dashboard import scene
from tests.server.dashboard.test_over_http import words
from tests.support import rules


def test_the_differences_are_shown_and_the_charter_is_promoted(team, admin_api):
    admin, text = team.person(), rules("rules: [{id: <b>never</b>, action: refund, then: block}]")
    assert "There is none" in words(admin.get("/charter/shadow"))
    admin_api.set_shadow(text)
    scene.refund(admin_api)
    assert "See where it differs" in words(admin.get("/charter"))
    page = admin.get("/charter/shadow")
    assert "1 would change" in words(page) and "<b>never" not in page.text
    admin.submit("/charter/promote", since=admin_api.shadow_charter().since)
    assert admin_api.charter_text(None) == text
    assert "There is none" in words(admin.get("/charter/shadow"))
