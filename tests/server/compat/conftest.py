import pytest

from tests.support import rules

CHARTER = rules("""
actions:
  read_secrets: {labels: [private]}
rules:
  - {action: wipe, then: block, reason: Never wipe}
  - {action: explode, then: terminate}
  - {action: isolate_host, then: escalate, reason: Ask first}
  - {action: pay, when: {args.amount: {gt: 100}}, then: block}
  - {action: send, when: {"args.cc?": {like: "*@evil.example"}}, then: block}
  - {action: post, when: {args: {like: "*forbidden*"}}, then: block}
  - {action: publish, when: {session.labels: {has: private}}, then: block}
handoffs:
  - {to: responder, from: [lead], lend: {actions: [block_ip, isolate_host], max_actions: 2}}
  - {to: treasurer, from: [lead], then: escalate, lend: {actions: [pay]}}
""")


@pytest.fixture
def team(team):
    team.admin_api.apply_charter(CHARTER, None)
    return team
