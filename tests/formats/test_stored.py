"""What earlier versions wrote must still open. If one of these fails, mend the code, and not the stored files."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from tests.ledger import independent
from tests.ledger.support import check
from tests.support import listed, xybern
from xybern import Charter, PolicyBlocked, SessionTerminated, authorize, auto, config, session


@pytest.fixture(params=sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda folder: folder.name)
def stored(request):
    return request.param


@pytest.fixture
def old_home(stored, home):
    shutil.copytree(stored / "home", home)
    (home / "workspace.db").write_bytes(gzip.decompress((home / "workspace.db.gz").read_bytes()))
    return home


def text(path):
    return path.read_text(encoding="utf-8")


def test_its_export_and_receipt_verify(stored):
    export, key = text(stored / "export.jsonl"), text(stored / "ledger.key").strip()
    resaved = "".join(json.dumps(json.loads(line), sort_keys=True) + "\n" for line in export.splitlines())
    for version in export, resaved:
        result = check(version.encode(), key, text(stored / "checkpoint.txt"))
        assert (result.flaw, result.erased) == (None, 2)
        assert result.signatures >= 2
        assert result.records == independent.verify_export(version, key)
    xybern("ledger", "verify", stored / "receipt.json", "--key", stored / "retired.key")


def test_its_workspace_opens_and_its_journal_is_delivered(stored, old_home):
    then, now = list(map(json.loads, text(stored / "log.jsonl").splitlines())), listed("log")
    assert [{field: new[field] for field in old} for old, new in zip(then, now, strict=False)] == then
    assert [(new["action"], new["outcome"]) for new in now[len(then) :]] == [
        ("undelivered", None),
        ("read_ticket", "ran"),
    ]
    xybern("ledger", "verify", "--key", stored / "ledger.key", "--checkpoint", stored / "checkpoint.txt")


def test_its_rules_budgets_approvals_and_keys_carry_on(stored, old_home, govern):
    credentials = {agent.name: agent.credentials for agent in govern.admin_api.agents()}
    auto.connect()
    authorize("refund", {"amount": 30}, agent="billing")
    with pytest.raises(PolicyBlocked, match="budget"):
        authorize("refund", {"amount": 1}, agent="billing")
    with session(user="bo"):
        assert "Go ahead" in authorize("isolate", {"host": "prod-1"}, agent="ops").reason
    with pytest.raises(SessionTerminated):
        authorize("lookup", {}, agent="intruder")
    assert [agent.credentials for agent in govern.admin_api.agents() if agent.name == "ops"] == [credentials["ops"]]
    assert govern.admin_api.verify_ledger().flaw is None


def test_its_settings_login_and_charter_load(stored):
    assert config.machine_enforces(str(stored / "home"))
    assert config.saved_login(str(stored / "login"))["base_url"] == "https://xybern.example"
    assert Charter.load(stored / "charter.yaml").decide("ops", "wipe", {}).verdict == "block"


def test_its_database_loads_as_a_backup_and_is_served(stored, old_home, servers, tmp_path):
    new = tmp_path / "new"
    shutil.copytree(old_home / "keys", new / "keys")
    xybern("backup", "--load", old_home / "workspace.db", env={"XYBERN_HOME": str(new)})
    with servers.running(servers.Server(new)) as [server]:
        env = {"XYBERN_BASE_URL": server.url, "XYBERN_API_KEY": config.saved_login(str(stored / "login"))["api_key"]}
        xybern("ledger", "verify", "--key", stored / "ledger.key", env=env)
        with servers.Browser(server.url) as browser:
            browser.submit("/sign-in", name="chen", password=servers.PASSWORD)
            assert browser.get("/ledger").url.path == "/ledger"
