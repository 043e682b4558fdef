"""Store what this version writes, for every later one to open: python -m tests.formats.make NAME

Make a new set for a release whose formats differ. Never remake one that has been released. Its keys guard nothing.
"""

import gzip
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

from tests.ledger.support import AWKWARD, admin_api_at, decision, record
from tests.server import servers
from tests.support import python, xybern
from xybern import config
from xybern.config import logins
from xybern.model.record import Finished

CHARTER = """\
charter: 1
default: allow
rules:
  - {id: no-wiping, action: wipe, then: block}
  - {id: production, action: isolate, when: {args.host: {like: "prod-*"}}, then: escalate, expires: 10000d}
budgets:
  - {id: refunds, action: refund, sum: args.amount, max: 100}
"""

# Each call is [agent, action, arguments]. It ends as a kill would, with what it has not delivered in its journal.
PROGRAM = """
    import json, os, sys, xybern
    from xybern.journal.flusher import JournalFlusher
    if "killed" in sys.argv:
        JournalFlusher.start = lambda self: None
    with xybern.session(prompt="Sort out ticket 7", user="bo"):
        for agent, action, arguments in json.loads(sys.argv[1]):
            try:
                xybern.authorize(action, arguments, agent=agent)
            except xybern.PolicyBlocked:
                pass
        xybern.protected("read_ticket")(lambda id: None)(7)
    if "killed" in sys.argv:
        os._exit(0)
"""


def fill(home, stored):
    def run(*calls, killed=False, **env):
        python(PROGRAM, json.dumps(calls), *["killed"] * killed, env=env)

    def keep(name, *command):
        (stored / name).write_bytes(xybern(*command, encoding=None).stdout)

    admin_api = admin_api_at(home)
    admin_api.apply_charter(CHARTER, "The first")
    admin_api.set_mode("enforce")
    old, awkward, private = decision({"note": "old"}, days_ago=40), decision(AWKWARD), decision({"note": "private"})
    record(admin_api, old, awkward, private)
    record(admin_api, Finished(awkward.record.id, "failed"))
    admin_api.retain(30 * 86400)
    admin_api.retain(None)
    admin_api.erase(private.record.id)
    run(["billing", "refund", {"amount": 70}], ["ops", "wipe", {}], ["ops", "isolate", {"host": "prod-1"}])
    admin_api.answer(admin_api.pending()[0].id, True, "Go ahead")
    admin_api.revoke("intruder", "Not one of ours")
    keep("retired.key", "ledger", "key")
    keep("checkpoint.txt", "ledger", "checkpoint")
    keep("receipt.json", "ledger", "receipt", private.record.id)
    xybern("ledger", "rotate")

    with servers.running(servers.Server(home)) as started:
        team = servers.Team(started, "default")
        team.person("approver", "chen")
        for mode in "enforce", "observe":
            run(["support", "lookup", {"id": 7}], XYBERN_MODE=mode, XYBERN_HOME="laptop", **team.env())
    logins.save(str(stored / "login"), logins.Login("https://xybern.example", team.admin_key), None)
    config.set_machine_mode(str(home), "enforce")
    keep("ledger.key", "ledger", "key")
    keep("export.jsonl", "ledger", "export")
    keep("log.jsonl", "log", "--json")
    run(["ops", "undelivered", {"step": 1}], killed=True)
    admin_api.workspace.store.close()


def store(home, stored):
    with closing(sqlite3.connect(home / "workspace.db", isolation_level=None)) as database:
        database.execute("DELETE FROM processes")  # they name this machine
        database.execute("VACUUM INTO 'compact.db'")
    shutil.copytree(home, stored / "home", ignore=shutil.ignore_patterns("workspace.db*", "*.lock", "*.log"))
    (stored / "home/workspace.db.gz").write_bytes(gzip.compress(Path("compact.db").read_bytes(), mtime=0))
    (stored / "charter.yaml").write_text(CHARTER)


def main(name):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        home, stored = Path(folder, "home"), Path(folder, "stored")
        for variable in [variable for variable in os.environ if variable.startswith("XYBERN_")]:
            del os.environ[variable]
        os.environ.update(XYBERN_HOME=str(home), LOGNAME="ana")
        stored.mkdir()
        fill(home, stored)
        store(home, stored)
        target = Path(__file__).parent / "stored" / name
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(stored, target)


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 and sys.argv[1].isalnum() else sys.exit(__doc__)
