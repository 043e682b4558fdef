"""The commands and the page, as an auditor uses them."""

import html
import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.ledger import independent
from tests.ledger.support import PAYER, admin_api_at, check, payments
from tests.support import ALLOW_ALL, python, xybern
from xybern import PolicyBlocked, authorize

pytestmark = pytest.mark.slow


def audit(run, tmp_path):
    """Gives the workspace's verification, after one erasure."""
    key, checkpoint, export = (run("ledger", command).stdout for command in ("key", "checkpoint", "export"))
    id = next(line["id"] for line in map(json.loads, export.splitlines()) if line.get("action") == "pay")
    files = {"key": key, "checkpoint": checkpoint, "export": export, "receipt": run("ledger", "receipt", id).stdout}
    for name, text in files.items():
        Path(name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert "intact" in run("ledger", "verify", "--key", key, "--checkpoint", "checkpoint").stdout

    offline = partial(xybern, "ledger", "verify", env={"XYBERN_HOME": str(tmp_path / "auditor")}, check=False)
    assert offline("export", "--key", "key", "--checkpoint", checkpoint.strip()).returncode == 0
    receipt = offline("receipt", "--key", key.strip())
    assert receipt.returncode == 0 and re.match(rf"The receipt for {id} \(\S+, pay, allow\) is intact", receipt.stdout)
    tampered = offline("-", "--key", "key", input=export.replace("rent", "yacht"))
    assert (tampered.returncode, id in tampered.stdout, "changed" in tampered.stdout) == (1, True, True)
    keyless = offline("export")
    assert (keyless.returncode, "Give --key" in keyless.stderr) == (2, True)
    assert not (tmp_path / "auditor").exists()
    assert independent.verify_export(export, key) == int(checkpoint.split("\n")[1])

    assert id in run("ledger", "erase", id).stdout
    assert "rent" not in run("ledger", "export").stdout
    assert "for 90 days" in run("ledger", "retain", "90d").stdout
    return json.loads(run("ledger", "verify", "--json").stdout)


def test_on_the_embedded_workspace(tmp_path):
    python(PAYER, "rent", "tea")
    result = audit(xybern, tmp_path)
    assert (result["flaw"], result["erased"]) == (None, 1)


def test_against_a_server(team, tmp_path):
    team.admin_api.apply_charter(ALLOW_ALL, None)
    python(PAYER, "rent", env=team.env() | {"XYBERN_MODE": "enforce"})
    python(PAYER, "tea", env=team.env())
    result = audit(partial(xybern, env=team.env(team.admin_key)), tmp_path)
    assert (result["flaw"], result["erased"], result["signatures"]) == (None, 1, 2)


def test_roles(team):
    approver = team.key("approver")
    assert team.api("GET", "/ledger").status_code == 200
    assert team.api("GET", "/ledger/export?start=0&size=1").status_code == 403
    assert team.api("GET", "/ledger/export?start=0&size=1", approver).status_code == 200
    assert team.api("GET", "/ledger/export?start=0&size=999", approver).status_code == 400
    assert team.api("PUT", "/ledger/retention", approver, json={"seconds": 5}).status_code == 403


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["verify", "--key", "no-such.key"], "xybern ledger key"),
        (["verify", "--key", ""], "xybern ledger key"),
        (["verify", "--checkpoint", ""], "xybern ledger checkpoint"),
        (["verify", "no-such.jsonl"], "No such file"),
        (["verify", "--workspace", "typo"], "no workspace named typo"),
        (["retain", "90"], "such as 12h or 90d"),
    ],
)
def test_bad_usage_is_neither_intact_nor_tampered(arguments, complaint):
    refused = xybern("ledger", *arguments, check=False)
    assert (refused.returncode, complaint in refused.stderr) == (2, True)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress(home):
    payments(admin_api_at(home), 300)
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "xybern", "ledger", "verify"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"Verifying" in shown
    assert done.stdout == b"The ledger is intact: 300 records verified.\n"


@pytest.mark.parametrize("command", ["ledger erase rec_1", "ledger retain 1s", "ledger rotate", "backup --load x.db"])
def test_agents_may_not_run_the_commands_that_change_it(govern, command):
    govern()
    with pytest.raises(PolicyBlocked):
        authorize("shell", {"command": f"xybern {command}"})


def test_the_page(team):
    with team.operator() as admin_api:
        ids = payments(admin_api, 3)
    admin, approver, agent = map(team.person, ("admin", "approver", "agent"))
    head = team.admin_api.ledger_head()
    page = html.unescape(approver.get("/ledger").text)
    assert head.key in page and head.checkpoint in page
    assert approver.get("/ledger/checkpoint").text == head.checkpoint
    assert check(approver.get("/ledger/export").content, head.key).records == head.records
    assert independent.verify_receipt(approver.get(f"/ledger/receipts/{ids[0]}").text, head.key) == ids[0]
    assert approver.get("/ledger/receipts/rec_0").status_code == 404
    assert {agent.get(path).status_code for path in ("/ledger/export", f"/ledger/receipts/{ids[0]}")} == {403}

    assert approver.submit("/ledger/retention", page="/ledger", days="30").status_code == 403
    assert "for 30 days" in admin.submit("/ledger/retention", page="/ledger", days="30").text
    assert "for ever" in admin.submit("/ledger/retention", page="/ledger", days="").text

    verify = partial(approver.submit, "/ledger/verify", page="/ledger")
    assert "is intact" in verify(checkpoint=head.checkpoint.replace("\n", "\r\n")).text
    with team.operator() as admin_api, admin_api.workspace.writing() as tx:
        tx.sql.run("UPDATE ledger SET verdict = 'block' WHERE workspace = ? AND id = ?", tx.workspace, ids[1])
    assert ids[1] in verify().text

    with team.operator() as admin_api, admin_api.workspace.writing() as tx:
        tx.sql.run("UPDATE heads SET size = size - 1 WHERE workspace = ?", tx.workspace)
    assert "does not verify" in approver.get("/ledger").text
