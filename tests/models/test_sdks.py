"""Hand-written loops on every SDK, whole and streamed."""

import gzip

import pytest

from tests.models.loops import CHAT_TOOLS, Program
from tests.models.provider import Thought
from tests.support import rules
from xybern import PolicyBlocked, XybernUnavailable

REASON = "Logs stay at home"
CHARTER = rules(f"rules: [{{action: export_logs, then: block, reason: {REASON}}}]")
BLOCK, OTHER, EXPORT = ("block_ip", {"to": "203.0.113.7"}), ("block_ip", {"to": "é"}), ("export_logs", {"to": "afar"})


def test_the_model_reads_a_refusal_and_goes_on(govern, provider, loop):
    govern(CHARTER, on_refusal="tell")
    provider.compresses = True
    provider.turns = [[Thought("Hm."), "Let me see. ", EXPORT], [Thought("Oh."), BLOCK], [EXPORT]]
    program = Program()
    assert loop(provider, program).endswith("Done.")
    assert program.ran == [BLOCK]
    assert provider.heard(REASON, 1)
    log = govern.log()
    assert [(each.action, each.verdict, each.outcome) for each in log] == [
        ("export_logs", "block", None),
        ("block_ip", "allow", "ran"),
        ("export_logs", "block", None),
    ]
    assert len({(each.session, each.chain) for each in log}) == 1
    assert log[1].arguments == BLOCK[1]


@pytest.mark.parametrize("calls", [[EXPORT, BLOCK, OTHER], [BLOCK, EXPORT, OTHER, EXPORT]], ids=["first", "last"])
def test_allowed_calls_beside_a_refused_one_are_intact(govern, provider, loop, calls):
    govern(CHARTER, on_refusal="tell")
    provider.turns = [[Thought("Hm."), *calls], [OTHER]]
    program = Program()
    assert loop(provider, program).endswith("Done.")
    assert program.ran == [BLOCK, OTHER, OTHER]
    assert len(provider.requests) == 3
    assert provider.heard(REASON, 1)


@pytest.mark.parametrize("turns", [[[EXPORT]] * 9, [[EXPORT], 429]], ids=["insists", "fails"])
def test_a_model_that_does_not_go_on_ends_with_the_refusal(govern, provider, loop, turns):
    govern(CHARTER, on_refusal="tell")
    provider.turns = list(turns)
    program = Program()
    assert REASON in loop(provider, program)
    assert program.ran == []
    assert len(provider.requests) == min(len(turns), 4)


def test_a_refusal_is_raised_as_itself_and_not_retried(govern, provider, loop):
    govern(CHARTER)
    provider.turns = [["Let me see. ", EXPORT]]
    program = Program()
    with pytest.raises(PolicyBlocked, match=REASON):
        loop(provider, program)
    assert (program.ran, len(provider.requests), govern.verdicts()) == ([], 1, [("export_logs", "block")])


def test_observing_records_and_refuses_nothing(govern, provider, loop):
    govern(CHARTER, mode="observe")
    provider.compresses = True
    provider.turns = [["Let me see. ", BLOCK, EXPORT]]
    program = Program()
    assert loop(provider, program).endswith("Done.")
    assert program.ran == [BLOCK, EXPORT]
    assert [(each.verdict, each.outcome) for each in govern.log()] == [("allow", "ran"), ("block", "ran")]


@pytest.mark.parametrize("decodes", [False, True])
def test_observing_leaves_a_raw_body_compressed_unless_it_is_asked_to_decode(govern, provider, decodes):
    requests = pytest.importorskip("requests")
    govern(CHARTER, mode="observe")
    provider.compresses, provider.turns = True, [[EXPORT]]
    request = {"model": "gpt-4o", "messages": [], "tools": CHAT_TOOLS}
    with requests.post(f"{provider.url}/v1/chat/completions", json=request, stream=True) as response:
        response.raw.decode_content = decodes
        assert response.raw.read() == (gzip.decompress(provider.sent[0]) if decodes else provider.sent[0])
    assert govern.verdicts() == [("export_logs", "block")]


def test_a_reply_that_cannot_be_read_is_refused(govern, provider, loop):
    govern(CHARTER, on_refusal="tell")
    provider.turns = [b'{"choices": [{"message": ']
    with pytest.raises(XybernUnavailable, match="does not follow its format"):
        loop(provider, Program())
    assert len(provider.requests) == 1
