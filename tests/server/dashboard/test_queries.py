"""Search and tallies, against reading the whole ledger."""

from collections import Counter

import pytest

from benchmarks import ledgers
from tests.server.dashboard import scene
from xybern.model.admin import LogQuery
from xybern.model.reports import DAY, HOUR, Search
from xybern.workspace.ledger import rollups, search


def everything(admin_api):
    decisions = []
    while page := admin_api.log(LogQuery(newest_first=True, before=decisions[-1].id if decisions else None)):
        decisions += page
    return decisions


def in_steps(admin_api, wanted):
    """With no time to spare, so that each page stops after one step."""
    with admin_api.workspace.reading() as tx:
        pages = [search.within(tx, wanted, 50, 0)]
        while pages[-1].reached:
            pages.append(search.within(tx, wanted.before(pages[-1].reached), 50, 0))
    return [decision for page in pages for decision in page.decisions]


def test_a_search_that_stops_and_goes_on_misses_nothing(admin_api):
    ledgers.fill(admin_api.workspace, 4500)
    whole = everything(admin_api)
    for wanted, matches in [
        (Search(LogQuery(verdict="block")), lambda d: d.verdict == "block"),
        (Search(LogQuery(action="Refund")), lambda d: d.action == "refund"),
        (Search(LogQuery("billing", "refund", "allow")), lambda d: d.action == "refund" and d.verdict == "allow"),
        (Search(LogQuery(session=whole[3000].session)), lambda d: d.session == whole[3000].session),
        (
            Search(LogQuery(agent="billing", after=whole[2500].id)),
            lambda d: d.agent == "billing" and d.id > whole[2500].id,
        ),
        (Search(LogQuery(), "PASTE.example", is_part=True), lambda d: "paste.example" in str(d.arguments)),
        (Search(LogQuery(), rule="production"), lambda d: d.rule == "production"),
    ]:
        assert [] != in_steps(admin_api, wanted) == list(filter(matches, whole)), wanted


@pytest.mark.parametrize(("text", "found"), [('SAY "ÉTÉ"', 1), ("c:\\x", 1), ("100%", 1), ("1_0", 0), ("salt", 0)])
def test_text_is_found_as_it_was_written(admin_api, text, found):
    scene.Errand(admin_api).call("a", "read", {"text": 'say "été" in C:\\x, 100%'})
    assert len(in_steps(admin_api, Search(LogQuery(), text, is_part=True))) == found


def test_tallies_agree_with_the_ledger_whatever_the_names(admin_api):
    ledgers.fill(admin_api.workspace, 1000, days=0.9)
    for ending in "ab":
        scene.Errand(admin_api).hand_off("a", "".join(map(chr, range(0x4E00, 0x5100))) + ending, "")
    whole = everything(admin_api)
    with admin_api.workspace.reading() as tx:
        for span, count in (HOUR, 24), (DAY, 7):
            counts = rollups.lately(tx, span, count)
            counted = {(at, v): n for at, verdicts in counts.over_time.items() for v, n in verdicts.items()}
            assert counted == Counter((d.time.timestamp() // span * span, d.verdict) for d in whole)
            assert sum(tally.decisions for tally in counts.totals) == len(whole)
