import json

import pytest

from tests.evidence import independent
from tests.evidence.support import check, desk_at, edited, payments
from xybern.exceptions import ConfigError
from xybern.model.admin import Conflict, NotFound


@pytest.fixture
def desk(home):
    return desk_at(home)


def test_each_record_has_a_receipt_that_shows_no_other(desk):
    ids, key = payments(desk, 600), desk.ledger_head().key
    for id in ids[:3] + ids[254:258] + ids[-2:]:
        receipt = desk.receipt(id, None)
        assert receipt.count("rec_") == 1
        assert independent.verify_receipt(receipt, key) == id
        for text in receipt, json.dumps(json.loads(receipt), indent=2, sort_keys=True):
            assert check(text.encode(), key).flaw is None
    with pytest.raises(NotFound):
        desk.receipt("rec_0", None)


def test_every_byte_counts(desk):
    receipt, key = desk.receipt(payments(desk, 5)[2], None).encode().strip(), desk.ledger_head().key
    for at, byte in enumerate(receipt):
        assert check(receipt[:at] + bytes([byte ^ 1]) + receipt[at + 1 :], key).flaw, at
    for tampered in edited(receipt, note="fine"), edited(receipt, record=5), receipt * 2, receipt + b"\n" + receipt:
        assert check(tampered, key).flaw


def test_missing_content_needs_its_own_erasure(desk):
    ids, key = payments(desk, 3), desk.ledger_head().key
    desk.erase(ids[0])
    erased, kept = (desk.receipt(id, None) for id in ids[:2])
    assert check(erased.encode(), key).erased == 1
    assert independent.verify_receipt(erased, key) == ids[0]

    emptied = json.loads(edited(json.dumps(json.loads(kept)["record"]), arguments=None, salt=None, erased=True))
    for forged in edited(erased, erasure=None), edited(erased, record=emptied):
        assert "no erasure on record" in check(forged, key).flaw.message


def test_a_receipt_can_be_proved_against_an_earlier_checkpoint(desk):
    id = payments(desk, 3)[1]
    head = desk.ledger_head()
    [later] = payments(desk, 1)
    assert check(desk.receipt(id, head.checkpoint).encode(), head.key, head.checkpoint).flaw is None
    with pytest.raises(ConfigError, match="receipt ID --checkpoint"):
        check(desk.receipt(id, None).encode(), head.key, head.checkpoint)
    with pytest.raises(Conflict, match="recorded after"):
        desk.receipt(later, head.checkpoint)
