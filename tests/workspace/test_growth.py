"""The database does no more work as state piles up. SQLite's count of its own steps does not depend on the machine."""

import threading
from collections import Counter

import xybern
from benchmarks import growth
from xybern.workspace.admin.dashboard import DashboardAdmin
from xybern.workspace.storage import sqlite

GO_THROUGH_EVERY_HOLD = {"the status"}


def test_nothing_takes_more_steps_with_a_thousand_of_everything(govern, monkeypatch):
    steps, connect = Counter(), sqlite._SqliteSql.__init__

    def counting(sql, *arguments):
        connect(sql, *arguments)
        sql.raw.set_progress_handler(lambda: steps.update([threading.get_ident()]), 20)

    def one_session():
        taken = {}
        with xybern.session():
            steps.clear()
            for name in growth.one_session(admin_api):
                taken[name] = steps.pop(threading.get_ident(), 0)
        return taken

    def with_more(numbers):
        with admin_api.workspace.writing() as tx:
            growth.pile_up(tx, numbers)
        one_session()  # It reads the sessions that have newly ended.
        return one_session()

    monkeypatch.setattr(sqlite._SqliteSql, "__init__", counting)
    govern(growth.CHARTER)
    admin_api = DashboardAdmin(govern.admin_api.workspace, "operator")
    one_session()
    before, after = with_more(range(20)), with_more(range(20, 1000))
    assert before["holding"] > 0
    grown = {name: (before[name], after[name]) for name in after if after[name] > 2 * before[name] + 50}
    assert grown.keys() == GO_THROUGH_EVERY_HOLD, grown
