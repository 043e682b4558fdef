import os
import subprocess

import pytest

from tests.support import ROOT, eventually, rules
from xybern.model.admin import LogQuery

pytestmark = pytest.mark.peers

EXAMPLE = ROOT / "examples" / "node" / "refund.mjs"
CHARTER = rules("""
    rules:
      - {action: refund, when: {args.amount: {gt: 100}}, then: escalate}
      - {action: refund, when: {args.amount: {gt: 500}}, then: block, reason: Refunds stop at 500}
""")


def test_the_example_is_allowed_refused_and_held_and_stops_in_an_outage(lone_team, clients):
    def refund(amount):
        command = ["node", EXAMPLE, str(amount)]
        return clients.start(command, env=os.environ | lone_team.env(), stdout=subprocess.PIPE, text=True)

    admin_api = lone_team.admin_api
    admin_api.apply_charter(CHARTER, None)
    assert refund(20).communicate()[0] == "Refunded 20\n"
    assert refund(900).communicate()[0] == "Refused: Refunds stop at 500\n"
    for approved, said in ((True, "Refunded 200\n"), (False, "Refused: Rejected")):
        waiting = refund(200)
        admin_api.answer(eventually(admin_api.pending)[0].id, approved, None)
        assert waiting.communicate()[0].startswith(said)
    first = admin_api.log(LogQuery())[0]
    assert (first.agent, first.arguments, first.basis) == ("billing", {"amount": 20, "customer": "Zoë"}, None)

    lone_team.server.stop()
    stranded = refund(20)
    assert stranded.communicate()[0] == "" and stranded.returncode == 1


def test_the_manual_shows_the_example_as_it_is():
    assert EXAMPLE.read_text() in (ROOT / "docs" / "other-languages.md").read_text()
