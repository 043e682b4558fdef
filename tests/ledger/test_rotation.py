import json
import shutil
from pathlib import Path

import pytest

from tests.ledger import independent
from tests.ledger.support import PAYER, admin_api_at, check, export_of, payments
from tests.support import ALLOW_ALL, python, xybern
from xybern import authorize, auto
from xybern.ledger.auditor import verify_workspace
from xybern.ledger.checkpoint import BadEvidence
from xybern.ledger.keys import from_base64url, is_signed, seed_at
from xybern.model.admin import NotFound
from xybern.workspace.admin.general import WorkspaceAdmin
from xybern.workspace.audit import rotation
from xybern.workspace.workspace import Workspace


def rotate(admin_api):
    rotation.prepare(admin_api.workspace)
    return rotation.rotate(admin_api.workspace, "ana")


def with_key_file(admin_api, path):
    return WorkspaceAdmin(Workspace(admin_api.workspace.store, seed_at(str(path)), key_file=str(path)), "bo")


def signing_keys(admin_api):
    records = map(json.loads, export_of(admin_api).splitlines())
    return [record["signature"]["key"] for record in records if record.get("verdict") and "signature" in record]


def test_earlier_evidence_stays_verifiable(home):
    admin_api, running = admin_api_at(home), admin_api_at(home)
    id = payments(running, 3)[0]
    old, export, receipt = admin_api.ledger_head(), export_of(admin_api), admin_api.receipt(id, None)
    keys = [xybern("ledger", "rotate").stdout.strip() for _ in range(2)]
    payments(running, 2)

    head = admin_api.ledger_head()
    assert [retired.key for retired in head.retired_keys] + [head.key] == [old.key, *keys]
    assert old.key in xybern("ledger", "key", "--all").stdout
    assert check(export, old.key).flaw is check(receipt.encode(), old.key).flaw is None
    assert check(export_of(admin_api), head.key, old.checkpoint).flaw is None
    assert verify_workspace(admin_api, head.key, old.checkpoint).flaw is None
    assert independent.verify_export(export_of(admin_api).decode(), head.key) == 7


def test_a_leaked_key_is_of_no_more_use(home):
    admin_api = admin_api_at(home)
    payments(admin_api, 3)
    old = admin_api.ledger_head().key
    thief = with_key_file(admin_api, shutil.copy(home / "keys/workspace.key", "stolen.key"))
    new = rotate(admin_api)
    with pytest.raises(BadEvidence):
        payments(thief, 1)

    with admin_api.workspace.writing() as tx:
        for table in "ledger", "heads", "tallies":
            tx.sql.run(f"DELETE FROM {table}")
    payments(thief, 9)
    assert check(export_of(thief), old).flaw is None
    assert check(export_of(thief), new).flaw.how == admin_api_at(home).verify_ledger().flaw.how == "unsigned"


def test_a_replica_that_has_the_prepared_key_never_stops(home):
    admin_api = admin_api_at(home)
    replica = with_key_file(admin_api, shutil.copy(home / "keys/workspace.key", "replica.key"))
    payments(replica, 1)
    before = admin_api.ledger_head().key
    assert "no prepared key" in xybern("ledger", "rotate", "--prepared", check=False).stderr
    xybern("ledger", "rotate", "--prepare")
    shutil.copy(home / "keys/workspace.key", "replica.key")
    payments(replica, 1)
    assert admin_api.ledger_head().key == before
    new = xybern("ledger", "rotate", "--prepared").stdout.strip()
    payments(replica, 1)
    assert check(export_of(replica), new).records == 4


def test_other_workspaces_keep_their_keys(home):
    admin_api, file = admin_api_at(home), str(home / "keys/workspace.key")
    other = WorkspaceAdmin(Workspace(admin_api.workspace.store, seed_at(file), "other", file), "bo")
    payments(other, 1)
    before = other.ledger_head().key
    rotate(admin_api)
    assert (other.verify_ledger().flaw, other.ledger_head().key) == (None, before)
    assert Path(file).stat().st_mode & 0o077 == 0


def test_programs_follow_a_servers_rotations(team):
    team.admin_api.apply_charter(ALLOW_ALL, None)
    edge = team.env() | {"XYBERN_MODE": "enforce", "XYBERN_DECIDE": "edge"}
    python(PAYER, "before", env=edge)
    with team.operator() as admin_api:
        rotate(admin_api)
        key = rotate(admin_api)
        public = admin_api.workspace.secrets.keys[0].signer.public
    team.admin_api.apply_charter(ALLOW_ALL + "# signed with the new key\n", None)
    python(PAYER, "after", env=edge)
    assert verify_workspace(team.admin_api, key, None).flaw is None
    signed, _, signature = team.admin_api.agents()[0].credentials[0].rpartition(".")
    assert is_signed(public, from_base64url(signature), signed.encode())
    refused = xybern("ledger", "rotate", env=team.env(team.admin_key), check=False)
    assert (refused.returncode, "stays on the server" in refused.stderr) == (2, True)


def test_an_agents_key_is_replaced_while_it_runs(team):
    team.admin_api.apply_charter(ALLOW_ALL, None)
    auto.connect(mode="enforce", base_url=team.url, api_key=team.agent_key)
    authorize("pay", {}, agent="billing")
    assert team.admin_api.rotate_agent("Billing") == 1
    authorize("pay", {}, agent="billing")

    old, new = signing_keys(team.admin_api)
    assert old != new
    assert team.admin_api.verify_ledger().flaw is None
    assert team.api("POST", "/agents", json={"name": "billing", "public_key": old}).status_code == 401
    assert len(team.admin_api.agents()[0].credentials) == 1
    with pytest.raises(NotFound):
        team.admin_api.rotate_agent("nobody")


def test_an_embedded_agent_gets_a_new_key(home):
    python(PAYER, "before")
    assert "Retired 1 key" in xybern("ledger", "rotate", "--agent", "billing").stdout
    python(PAYER, "after")
    records = map(json.loads, xybern("ledger", "export").stdout.splitlines())
    assert len({record["arguments"]["public"] for record in records if record.get("action") == "agent.enrol"}) == 2
