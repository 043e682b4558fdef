import json

import pytest

from tests.ledger import independent
from tests.ledger.support import admin_api_at, check, edited, payments
from xybern.exceptions import ConfigError
from xybern.model.admin import Conflict, NotFound


@pytest.fixture
def admin_api(home):
    return admin_api_at(home)


def test_each_record_has_a_receipt_that_shows_no_other(admin_api):
    ids, key = payments(admin_api, 600), admin_api.ledger_head().key
    for id in ids[:3] + ids[254:258] + ids[-2:]:
        receipt = admin_api.receipt(id, None)
        assert receipt.count("rec_") == 1
        assert independent.verify_receipt(receipt, key) == id
        for text in receipt, json.dumps(json.loads(receipt), indent=2, sort_keys=True):
            assert check(text.encode(), key).flaw is None
    with pytest.raises(NotFound):
        admin_api.receipt("rec_0", None)


def test_every_byte_counts(admin_api):
    receipt, key = admin_api.receipt(payments(admin_api, 5)[2], None).encode().strip(), admin_api.ledger_head().key
    for at, byte in enumerate(receipt):
        assert check(receipt[:at] + bytes([byte ^ 1]) + receipt[at + 1 :], key).flaw, at
    for tampered in edited(receipt, note="fine"), edited(receipt, record=5), receipt * 2, receipt + b"\n" + receipt:
        assert check(tampered, key).flaw


def test_missing_content_needs_its_own_erasure(admin_api):
    ids, key = payments(admin_api, 3), admin_api.ledger_head().key
    admin_api.erase(ids[0])
    erased, kept = (admin_api.receipt(id, None) for id in ids[:2])
    assert check(erased.encode(), key).erased == 1
    assert independent.verify_receipt(erased, key) == ids[0]

    emptied = json.loads(edited(json.dumps(json.loads(kept)["record"]), arguments=None, salt=None, erased=True))
    for forged in edited(erased, erasure=None), edited(erased, record=emptied):
        assert "no erasure on record" in check(forged, key).flaw.message


def test_a_receipt_can_be_proved_against_an_earlier_checkpoint(admin_api):
    id = payments(admin_api, 3)[1]
    head = admin_api.ledger_head()
    [later] = payments(admin_api, 1)
    assert check(admin_api.receipt(id, head.checkpoint).encode(), head.key, head.checkpoint).flaw is None
    with pytest.raises(ConfigError, match="receipt ID --checkpoint"):
        check(admin_api.receipt(id, None).encode(), head.key, head.checkpoint)
    with pytest.raises(Conflict, match="recorded after"):
        admin_api.receipt(later, head.checkpoint)
