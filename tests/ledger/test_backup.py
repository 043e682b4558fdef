import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.ledger.support import PAYER, admin_api_at, export_of, payments
from tests.support import ALLOW_ALL, python, xybern

pytestmark = pytest.mark.slow


def contents(path):
    with closing(sqlite3.connect(path)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {table: set(database.execute(f"SELECT * FROM {table}")) for (table,) in tables}


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def empty_database(request):
    return "sqlite:///new.db" if request.param == "sqlite" else request.getfixturevalue("cluster").database()


def test_a_team_moves_to_another_database(lone_team, servers, empty_database, tmp_path):
    old = lone_team
    old.admin_api.apply_charter(ALLOW_ALL, None)
    old.person()
    python(PAYER, "first", env=old.env() | {"XYBERN_MODE": "enforce"})
    there = {"XYBERN_HOME": str(old.server.home)}
    xybern("ledger", "rotate", env=there)
    with old.operator() as admin_api, ThreadPoolExecutor() as pool:
        payments(admin_api, 600)
        head = admin_api.ledger_head()
        saving = pool.submit(xybern, "backup", "team.db", env=there)
        while not saving.done():
            old.admin_api.set_mode("enforce")
    assert "workspace.key" in saving.result().stdout
    assert Path("team.db").stat().st_mode & 0o077 == 0

    key_file = shutil.copy(old.server.home / "keys/workspace.key", tmp_path / "signing.key")
    database = empty_database.replace("new.db", str(tmp_path / "new.db"))
    xybern("backup", "--load", "team.db", "--db", database, "--signing-key", key_file)
    xybern("backup", "again.db", "--db", database)
    assert contents("again.db") == contents("team.db")

    with servers.running(servers.Server(tmp_path / "new", database, ["--signing-key", key_file])) as [server]:
        moved = old.env(old.admin_key) | {"XYBERN_BASE_URL": server.url, "XYBERN_MODE": "enforce"}
        python(PAYER, "second", env=moved)
        xybern("ledger", "verify", "--key", head.key, "--checkpoint", head.checkpoint, env=moved)


def test_a_backup_loads_only_whole_with_its_key_and_into_nothing(home, tmp_path):
    payments(admin_api_at(home), 5)
    xybern("backup", "saved.db")
    new = tmp_path / "new"

    def refusal(*arguments, home=new):
        refused = xybern("backup", *arguments, env={"XYBERN_HOME": str(home)}, check=False)
        assert refused.returncode and not (new / "workspace.db").exists()
        return refused.stderr

    assert "exists already" in refusal("saved.db", home=home)
    assert "no database" in refusal("other.db")
    assert "holds a workspace already" in refusal("--load", "saved.db", home=home)
    assert "not a backup" in refusal("--load", home / "keys/workspace.key")
    assert "holds no signing key" in refusal("--load", "saved.db")
    admin_api_at(tmp_path / "stranger")
    assert "the key that it was" in refusal(
        "--load", "saved.db", "--signing-key", tmp_path / "stranger/keys/workspace.key"
    )

    shutil.copy(home / "keys/workspace.key", new / "keys")
    with closing(sqlite3.connect(shutil.copy("saved.db", "edited.db"))) as database, database:
        database.execute("DELETE FROM ledger WHERE position = 2")
    assert "Record 2 is missing" in refusal("--load", "edited.db")
    xybern("backup", "--load", "saved.db", env={"XYBERN_HOME": str(new)})
    assert export_of(admin_api_at(new)) == export_of(admin_api_at(home))
