"""This times the inbox with a backlog of 10,000 held calls: python -m benchmarks.inbox"""

import html
import re
from functools import partial
from statistics import median

from benchmarks.dashboard import ROUNDS, milliseconds
from benchmarks.harness import scratch, table
from tests.server import servers
from tests.server.dashboard import scene

PENDING, KINDS = 10_000, 80
CHARTER = """
charter: 1
default: escalate
rules: [{action: "*0", then: escalate, approvers: {from: finance}}, {action: "*1", then: escalate, approvers: 2}]
"""


def measure(team: servers.Team) -> None:
    with team.operator() as admin_api:
        admin_api.apply_charter(CHARTER, None)
        errand = scene.Errand(admin_api)
        for number in range(PENDING):
            errand.user, errand.session, errand.chain = f"customer-{number}", f"ses_{number}", f"chn_{number}"
            held = errand.call("support", f"tool_{number % KINDS}", {"order": number, "note": "It arrived broken"})
    browser = team.person("approver")
    alike = re.findall(r'href="(/inbox/alike[^"]+)"', browser.get("/inbox").text)[0]
    paths = {
        "inbox": "/inbox",
        "inbox, for one user": "/inbox?user=customer-77",
        "100 calls of one kind": html.unescape(alike),
        "one call": f"/inbox/{held.escalation_id}",
    }
    times = {name: [milliseconds(partial(browser.get, path)) for _ in range(ROUNDS)] for name, path in paths.items()}
    rows = ([name, f"{min(each):.0f}", f"{median(each):.0f}"] for name, each in times.items())
    table(f"The inbox, with {PENDING:,} calls pending (the budget is 200 ms)", ["page", "best ms", "median ms"], rows)


def main() -> None:
    with scratch() as environment, servers.running(servers.Server(environment["XYBERN_HOME"])) as started:
        measure(servers.Team(started, "default"))


if __name__ == "__main__":
    main()
