"""The client of each release works against today's server."""

import subprocess

import pytest

from tests.support import ROOT, python, rules
from xybern.model.admin import LogQuery

RELEASES = ["c31e90c"]
CHARTER = rules("""
    rules:
      - {action: wipe, then: block}
      - {action: pay, then: escalate}
      - {action: send, when: {session.did: {has: read}}, then: block}
      - {action: save, unless: {args.path: {under: /srv}}, then: block}
      - {action: panic, then: terminate}
    budgets: [{action: read, max: 1, per: session}]
""")
PROGRAM = """
    import json, sys, xybern
    assert not hasattr(xybern, "flush"), "this is today's client"
    xybern.auto.connect(**json.loads(sys.argv[1]))
    for action in sys.argv[2].split():
        try:
            xybern.protected(action)(lambda path: print("ran", end=" "))("/srv/a")
        except xybern.PolicyBlocked as refusal:
            print(refusal.decision.verdict, end=" ")
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    archive = subprocess.run(["git", "archive", request.param, "xybern"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("This needs a clone with its history")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("options", ["{}", '{"decide": "edge"}', '{"redact": true}'])
def test_it_is_governed_spends_an_approval_and_delivers_its_records(release, team, options):
    def verdicts(actions):
        return python(PROGRAM, options, actions, env=team.env() | {"PYTHONPATH": str(release)}).stdout.split()

    team.admin_api.apply_charter(CHARTER, None)
    team.admin_api.set_mode("enforce")
    assert verdicts("wipe pay send read read send save") == ["block", "escalate", "ran", "ran", "block", "block", "ran"]
    team.admin_api.answer(team.admin_api.pending()[0].id, True, None)
    assert verdicts("pay panic send") == ["ran", "terminate", "terminate"]
    assert {decision.action for decision in team.admin_api.log(LogQuery())} >= {"wipe", "save", "send", "panic"}
    assert team.admin_api.verify_ledger().flaw is None
