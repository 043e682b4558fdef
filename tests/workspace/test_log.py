"""Filters on the log find what a plain search would, without reading the whole ledger."""

from datetime import UTC, datetime
from itertools import product

import xybern
from tests.support import listed, rules
from xybern.model.admin import LogQuery
from xybern.model.names import record_id
from xybern.model.record import Entry, Record
from xybern.workspace.ledger import records

FILTERS = {
    "agent": (None, "ana", "rare", "nobody"),
    "action": (None, "pay", "nothing"),
    "verdict": (None, "allow", "block", "terminate"),
}


def test_each_filter_finds_the_right_decisions_in_few_steps(govern):
    govern(rules("rules: [{action: pay, then: block}]"), mode="observe")
    for n in range(3000):
        xybern.authorize(("read", "pay", "write")[n % 3], agent=("ana", "bo")[n % 2] if n != 1501 else "rare")
    everything, steps = listed("log"), []
    with govern.admin_api.workspace.reading() as tx:
        tx.sql.raw.set_progress_handler(lambda: steps.append(1), 1)
        for *values, newest_first in product(*FILTERS.values(), (True, False)):
            wanted = {name: value for name, value in zip(FILTERS, values, strict=True) if value}
            steps.clear()
            found = records.decisions(tx, LogQuery(**wanted, newest_first=newest_first, limit=5))
            ids = [decision["id"] for decision in everything if wanted.items() <= decision.items()]
            assert [decision.id for decision in found] == sorted(ids, reverse=newest_first)[:5]
            assert 0 < len(steps) < len(everything), wanted


def test_what_one_key_sent_is_found_in_few_steps(govern):
    govern()
    with govern.admin_api.workspace.writing() as tx:
        for n in range(3000):
            record = Record(record_id(), datetime.now(UTC), "action", "ana", "pay", "allow", chain=f"chain {n // 2}")
            record.sender = "few" if n in (7, 1501) else "most"
            tx.entries.append(Entry(record))
    sent, steps = [entry.record for entry in tx.entries], []
    with govern.admin_api.workspace.reading() as tx:
        tx.sql.raw.set_progress_handler(lambda: steps.append(1), 1)
        for sender, agent, chain in product(("few", "most", "nobody"), (None, "ana"), (None, "chain 3")):
            steps.clear()
            found = records.decisions(tx, LogQuery(sender=sender, agent=agent, chain=chain, newest_first=True, limit=5))
            ids = [record.id for record in sent if record.sender == sender and chain in (None, record.chain)]
            assert [decision.id for decision in found] == ids[::-1][:5]
            assert 0 < len(steps) < len(sent), (sender, agent, chain)
