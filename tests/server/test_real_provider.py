"""Single sign-on works with npm's `oidc-provider`, a certified OpenID provider, and gives groups from a claim."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.server.dashboard import scene
from tests.server.servers import Browser, Server, Team, free_port, running
from tests.support import ROOT, rules

pytestmark = pytest.mark.peers

PACKAGE, ANA = "oidc-provider@9.16.1", "ana@corp.example"


@pytest.fixture
def team(tmp_path):
    folder, port = ROOT / ".envs" / PACKAGE, free_port()
    if not (folder / "node_modules/.package-lock.json").exists():
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        subprocess.run(["npm", "install", "--prefix", folder, *options, PACKAGE], check=True)
    given = {"issuer": f"http://127.0.0.1:{port}", "client-id": "xybern", "client-secret": "a secret"}
    options = [f"--oidc-{name}={value}" for name, value in (given | {"groups-claim": "groups"}).items()]
    with running(Server(tmp_path / "server", options=options)) as [server]:
        program, callback = Path(__file__).with_name("real_provider.mjs"), f"{server.url}/sign-in/oidc/callback"
        command = ["node", program, folder, str(port), callback, "groups.json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as provider:
            try:
                assert "listening\n" in provider.stdout
                yield Team([server], "default")
            finally:
                provider.kill()


def sign_in(team, email, groups):
    """Go through the provider's own pages for logging in and for consent."""
    Path("groups.json").write_text(json.dumps({email: groups} if groups else {}))
    browser = Browser(team.url)
    page = browser.get("/sign-in/oidc")
    for fields in {"prompt": "login", "login": email, "password": "any"}, {"prompt": "consent"}:
        page = browser.post(re.search(r'<form[^>]* action="([^"]+)"', page.text)[1], data=fields)
    return browser, page


def test_groups_follow_the_claim_at_each_sign_in(team):
    team.admin_api.add_person(ANA, "approver")
    team.admin_api.set_groups(ANA, ["support"])
    with team.operator() as admin_api:
        admin_api.apply_charter(rules("rules: [{then: escalate, approvers: {from: finance}}]"), None)
        id = scene.Errand(admin_api).call("clerk", "pay", {}).escalation_id

    browser, page = sign_in(team, ANA, ["Finance", "requester", 7])
    [member] = team.admin_api.people()
    assert (page.url.path, member.groups, member.claimed_groups) == ("/", ["support"], ["finance"])
    browser.submit(f"/inbox/{id}?answer=approve&lasts=1h").raise_for_status()
    assert [approval.by for approval in team.admin_api.standing_approvals()] == [ANA]

    browser, _ = sign_in(team, ANA, None)
    assert (team.admin_api.people()[0].claimed_groups, team.admin_api.standing_approvals()) == ([], [])
    assert browser.submit(f"/inbox/{id}", answer="approve").status_code == 403
    assert sign_in(team, "stranger@corp.example", ["finance"])[1].status_code == 403
