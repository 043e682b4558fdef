"""The commands of docs/learning.md, run as they are written there."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, script, xybern

pytestmark = pytest.mark.slow

APP = """
    import os, xybern

    @xybern.protected
    def send_payment(payee, amount):
        print("paid", payee)

    for payee in os.environ.get("PAYEES", "Acme Bolt").split():
        with xybern.session(prompt="Pay this week's bills"):
            try:
                send_payment(payee, 120)
            except xybern.PolicyEscalated:
                print("held", payee)
"""


def walk_the_loop(env):
    script(APP)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/learning.md").read_text(encoding="utf-8"), re.DOTALL)
    env = (
        os.environ
        | env
        | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "XYBERN_ESCALATION_WAIT": "0"}
    )
    printed = []
    for block in blocks:
        done = subprocess.run(["sh", "-ec", block], env=env, capture_output=True, text=True, timeout=200)
        assert done.returncode == 0, f"{block}\n{done.stdout}\n{done.stderr}"
        printed.append(done.stdout)
        env["PAYEES"] = "Acme Mallory"
    observed, _, checked, replayed, enforced = printed
    assert observed == "paid Acme\npaid Bolt\n"
    assert "is valid." in checked and " 0 failed" in checked
    assert replayed == "2 decisions: 0 would change, 2 would not.\n"
    assert enforced.endswith("paid Acme\nheld Mallory\n")


def test_the_loop_embedded():
    walk_the_loop({})


def test_the_loop_against_a_server(team):
    walk_the_loop(team.env(team.admin_key))


def test_a_server_that_was_sent_hashes_says_what_is_missing(team):
    xybern("run", "--observe", "python", script(APP), env=team.env())
    env = team.env(team.key("approver"))
    learned = xybern("charter", "learn", env=env)
    assert "redact=False" in learned.stderr and "send_payment" in learned.stdout and "args." not in learned.stdout
    script("{charter: 1, default: allow, rules: [{when: {args.amount: {gt: 5}}, then: block}]}", "charter.yaml")
    assert "2 cannot be replayed" in xybern("charter", "replay", env=env).stdout
    assert (
        team.api("GET", "/charter/draft").status_code == team.api("POST", "/charter/replay", json={}).status_code == 403
    )


def test_replay_shows_each_rule_with_examples_as_text():
    xybern("run", "python", script(APP), env={"PAYEES": "Acme \x1b[2JBolt"})
    script("{charter: 1, default: allow, rules: [{id: cap, when: {args.amount: {gt: 5}}, then: block}]}", "new.yaml")
    shown = xybern("charter", "replay", "new.yaml").stdout
    assert "cap: 2 decisions, allow -> block" in shown and '"payee": "Acme"' in shown and "\x1b" not in shown
    assert json.loads(xybern("charter", "replay", "new.yaml", "--json").stdout)["changed"] == 2
    assert xybern("charter", "replay", "new.yaml", "--since", "2999-01-01").stdout.startswith("0 decisions")


def test_a_bad_charter_is_named():
    done = xybern("charter", "replay", script("charter: 1\ndefault: alow\n", "bad.yaml"), check=False)
    assert done.returncode == 2 and "bad.yaml:2" in done.stderr


def test_the_progress_bar_stays_out_of_the_draft():
    xybern("run", "python", script(APP))
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        options = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": stderr}
        draft = xybern("charter", "learn", env={"TERM": "xterm"}, **options).stdout
        assert b"Learning" in shown.read(65536)
    assert draft == xybern("charter", "learn").stdout
