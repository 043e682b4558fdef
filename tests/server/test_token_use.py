"""Tokens that processes report to a server."""

from tests.models.provider import Provider
from tests.server.dashboard.test_over_http import words
from tests.support import python, rules

PROGRAM = """
    import sys, httpx2, xybern
    from xybern import auto

    auto.connect(mode="enforce", agent="support")
    with xybern.session(user=sys.argv[2], id="chat-" + sys.argv[2]):
        for _ in range(3):
            try:
                print(httpx2.post(sys.argv[1], json={"model": "gpt-5", "messages": []}).status_code)
            except xybern.PolicyBlocked as refusal:
                print(refusal.reason)
    assert xybern.flush()
"""


def test_processes_share_a_token_budget_and_the_dashboard_shows_their_use(team):
    team.admin_api.apply_charter(rules("budgets: [{sum: tokens, max: 150, per: session}]"), None)
    with Provider() as provider:
        url = f"{provider.url}/v1/chat/completions"
        printed = [python(PROGRAM, url, user, env=team.env()).stdout.splitlines() for user in ("ana", "ana", "bo")]
        provider.shutdown()
    over = "Over the budget of 150 (tokens) per session"
    assert printed == [["200", "200", over], [over] * 3, ["200", "200", over]]
    assert "gpt-5 400, of which 400" in words(team.person().get("/agents/detail?name=support"))
