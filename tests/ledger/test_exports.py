import hashlib
import json
from codecs import BOM_UTF8

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ledger import independent
from tests.ledger.support import AWKWARD, admin_api_at, check, decision, edited, export_of, payments, record
from tests.support import ROOT
from xybern.ledger import auditor
from xybern.ledger.keys import Signer, to_base64url
from xybern.ledger.statements import statement
from xybern.model.admin import Conflict
from xybern.model.record import Content, Record, Signature
from xybern.workspace.directory import agents


@pytest.fixture
def admin_api(home):
    return admin_api_at(home)


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    """The lines and key of an export. Record n is `lines[n + 1]`; 8 is erased, and 9 is awkward."""
    admin_api = admin_api_at(tmp_path_factory.mktemp("evidence"))
    ids = payments(admin_api, 9)
    record(admin_api, decision(AWKWARD, prompt="Pay «them»"))
    admin_api.erase(ids[8])
    admin_api.set_mode("enforce")
    return export_of(admin_api).splitlines(), admin_api.ledger_head().key


def joined(lines, ending=b"\n"):
    return b"".join(line + ending for line in lines)


def replaced(lines, index, line):
    return [*lines[:index], line, *lines[index + 1 :]]


def with_own_digest(line):
    fields = json.loads(line) | {"arguments": {"amount": 1}}
    content = json.dumps({"arguments": fields["arguments"], "salt": fields["salt"]}, separators=(",", ":"))
    return edited(line, arguments=fields["arguments"], digest=hashlib.sha256(content.encode()).hexdigest())


def test_a_line_is_a_plain_record(evidence):
    lines, _ = evidence
    fields = json.loads(lines[3])
    assert [fields[name] for name in ("agent", "action", "verdict")] == ["billing", "pay", "allow"]
    assert fields["arguments"] == {"amount": 102}
    assert json.loads(lines[10])["arguments"] == AWKWARD
    assert len(joined(lines).decode().splitlines()) == len(lines) == 13
    assert not set(joined(lines).decode()) & set("\x1b\x7f\x85\u202e")


HARMLESS = {
    "as it is": joined,
    "CRLF": lambda lines: joined(lines, b"\r\n"),
    "CR": lambda lines: joined(lines, b"\r"),
    "BOM": lambda lines: BOM_UTF8 + joined(lines),
    "no last newline": b"\n".join,
    "empty lines": lambda lines: joined(lines, b"\n\n"),
    "another library": lambda lines: joined(json.dumps(json.loads(line)).encode() for line in lines),
    "sorted keys": lambda lines: joined(json.dumps(json.loads(line), sort_keys=True).encode() for line in lines),
}


@pytest.mark.parametrize("save", HARMLESS.values(), ids=HARMLESS)
def test_what_changes_no_meaning_still_verifies(evidence, save):
    lines, key = evidence
    result = check(save(lines), key)
    assert (result.flaw, result.records, result.erased) == (None, 12, 1)
    assert independent.verify_export(save(lines).decode("utf-8-sig").replace("\r", "\n"), key) == 12


CHANGES = {
    "verdict": lambda line: line.replace(b'"allow"', b'"block"'),
    "argument": lambda line: line.replace(b'"amount":104', b'"amount":4'),
    "argument, by another library": lambda line: edited(line, arguments={"amount": 4}),
    "argument, with its digest": with_own_digest,
    "an integer made a float": lambda line: edited(line, arguments={"amount": 104.0}),
    "a new field": lambda line: edited(line, approved_by="ana"),
    "a field that was left out": lambda line: edited(line, enforced=False),
    "a new prompt": lambda line: edited(line, prompt="Pay"),
    "a lost field": lambda line: edited(line, user=None),
    "position": lambda line: edited(line, position=7),
    "position as a float": lambda line: edited(line, position=4.0),
    "proof": lambda line: edited(line, proof=""),
    "repeated key, first": lambda line: b'{"verdict":"block",' + line[1:],
    "repeated key, last": lambda line: line[:-1] + b',"verdict":"block"}',
    "repeated key, escaped": lambda line: b'{"v\\u0065rdict":"block",' + line[1:],
    "repeated argument": lambda line: line.replace(b'"amount":104', b'"amount":1,"amount":104'),
    "content dropped": lambda line: edited(line, arguments=None, salt=None),
    "content dropped, as if erased": lambda line: edited(line, arguments=None, salt=None, erased=True),
    "said to be erased": lambda line: edited(line, erased=True),
    "trailing text": lambda line: line + b" approved",
    "half a line": lambda line: line[:50],
    "not an object": lambda line: b"[]",
    "not UTF-8": lambda line: line.replace(b"billing", b"bill\xffng"),
    "deep": lambda line: b"[" * 100_000,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_changed_record_is_named(evidence, change):
    lines, key = evidence
    data = joined(replaced(lines, 5, change(lines[5])))
    flaw = check(data, key).flaw
    assert (flaw.how, flaw.position) == ("changed", 4)
    with pytest.raises((ValueError, AttributeError, RecursionError)):
        independent.verify_export(data.decode(), key)


def test_a_number_cannot_say_more_than_was_signed(evidence):
    lines, key = evidence
    flaw = check(joined(replaced(lines, 10, lines[10].replace(b",0.1,", b",0.100000000000000000001,"))), key).flaw
    assert (flaw.how, flaw.position, flaw.id) == ("changed", 9, json.loads(lines[10])["id"])


@pytest.mark.parametrize("save", [HARMLESS["as it is"], HARMLESS["sorted keys"]])
def test_lines_that_are_moved_about_are_named(evidence, save):
    lines, key = evidence

    def found(tampered):
        flaw = check(save(tampered), key).flaw
        return flaw.how, flaw.position

    last = len(lines) - 1
    for at in range(1, last + 1):
        assert found(lines[:at] + lines[at + 1 :]) == ("missing" if at < last else "cut short", at - 1)
        assert found(lines[:at]) == ("cut short", at - 1)
        assert found([*lines[:at], edited(lines[at], agent="forged"), *lines[at:]]) == ("inserted", at - 1)
        for other in range(1, last + 1):
            if other != at:
                assert found([*lines[:at], lines[other], *lines[at:]]) == ("inserted", at - 1)
            if other > at:
                assert found(replaced(replaced(lines, at, lines[other]), other, lines[at])) == ("reordered", at - 1)
    assert found([*lines, lines[1]]) == ("inserted", 12)


def test_a_file_that_ends_within_a_line_is_cut_short(evidence):
    lines, key = evidence
    flaw = check(joined(lines[:5]) + lines[5][:90], key).flaw
    assert (flaw.how, flaw.position) == ("cut short", 4)


def test_every_byte_counts(evidence):
    lines, key = evidence
    for index in 0, 2, 3, 9, 11:
        for at, byte in enumerate(lines[index]):
            for other in {byte ^ 1, byte ^ 32}:
                line = lines[index][:at] + bytes([other]) + lines[index][at + 1 :]
                assert check(joined(replaced(lines, index, line)), key).flaw, line


def test_the_checkpoint_is_needed_and_only_the_callers_key_counts(evidence, admin_api):
    lines, key = evidence
    assert check(joined(lines[1:]), key).flaw.how == check(b"", key).flaw.how == "missing"
    assert check(joined(replaced(lines, 0, edited(lines[0], key=key))), key).flaw
    payments(admin_api, 3)
    assert check(export_of(admin_api), key).flaw.how == "unsigned"


@pytest.mark.parametrize("count", [0, 1, 2, 255, 1024, 1025, 2500])
def test_any_size_exports(admin_api, count):
    payments(admin_api, count)
    data, key = export_of(admin_api), admin_api.ledger_head().key
    assert check(data, key).records == independent.verify_export(data.decode(), key) == count
    assert admin_api.verify_ledger().records == count


def test_large_records_come_a_few_at_a_time(admin_api):
    record(admin_api, *(decision({"text": letter * 900_000}) for letter in "abcdefg"))
    assert admin_api.export_page(0, 7).next == 4
    assert check(export_of(admin_api), admin_api.ledger_head().key).records == 7


def test_the_documented_encoding_is_ours(admin_api):
    scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
    values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)

    @given(values)
    def is_receipted(value):
        record(admin_api, entry := decision({"value": value}))
        receipt, key = json.dumps(json.loads(admin_api.receipt(entry.record.id, None))), admin_api.ledger_head().key
        assert independent.verify_receipt(receipt, key) == entry.record.id
        assert check(receipt.encode(), key).flaw is None

    is_receipted()


def test_an_export_is_of_one_moment(admin_api):
    ids = payments(admin_api, 3)
    pieces = auditor.exported(admin_api)
    header = next(pieces)
    payments(admin_api, 2)
    assert check(header + b"".join(pieces), admin_api.ledger_head().key).records == 3

    pieces = auditor.exported(admin_api)
    next(pieces)
    admin_api.erase(ids[0])
    with pytest.raises(Conflict, match="Export it again"):
        next(pieces)


@pytest.mark.parametrize(
    ("enrolled", "action", "complaint"),
    [(True, "pay", None), (True, "wipe", "not what its agent signed"), (False, "pay", "never enrolled")],
)
def test_a_workspace_cannot_put_words_in_an_agents_mouth(admin_api, enrolled, action, complaint):
    signer, entry = Signer(b"\x07" * 32), decision({})
    entry.seal()
    value = signer.sign(statement(admin_api.workspace.origin, entry.record, entry.record.digest, "0" * 64))
    entry.record.signature = Signature(to_base64url(signer.public), to_base64url(value), "0" * 64)
    entry.record.action = action
    with admin_api.workspace.writing() as tx:
        agents.enrol(tx, "Billing" if enrolled else "another", signer.public, "ana")
    record(admin_api, entry)
    for result in check(export_of(admin_api), admin_api.ledger_head().key), admin_api.verify_ledger():
        assert complaint in result.flaw.message if complaint else (result.flaw, result.signatures) == (None, 1)


def test_the_documented_fields_are_ours():
    page = (ROOT / "docs/ledger-format.md").read_text(encoding="utf-8")
    for fields, ours in (
        (independent.ENVELOPE, Record),
        (independent.SIGNATURE, Signature),
        (independent.CONTENT, Content),
    ):
        assert fields == ours.__struct_fields__
        assert ", ".join(fields) in " ".join(page.split())
