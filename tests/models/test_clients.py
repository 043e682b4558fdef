"""Less usual ways to send a request and to read its reply."""

import asyncio
import base64
import io
import json

import httpx2
import pytest

from tests.models.loops import CHAT_TOOLS, Program, litellm
from tests.models.provider import FORMATS, frame, sse
from tests.models.readers import passed_on
from tests.support import rules
from xybern import PolicyBlocked, XybernUnavailable

CHARTER = rules("rules: [{action: export_logs, then: block}]")
BLOCK, EXPORT = ("block_ip", {"to": "203.0.113.7"}), ("export_logs", {"to": "afar"})
REQUEST = {"model": "m", "messages": [{"role": "user", "content": "Handle alert 1042."}]}
BOTH = [("export_logs", "block"), ("block_ip", "allow")]


def nova_stream(turn):
    """At `invoke`, each of Converse's events is inside a chunk, under its name."""
    converse, chunks = FORMATS["converse"], b""
    for event in converse.events(converse.whole(turn), {}):
        name = event[27 : 27 + event[26]].decode()
        payload = json.loads(event[12 + int.from_bytes(event[4:8]) : -4])
        chunks += frame("chunk", {"bytes": base64.b64encode(json.dumps({name: payload}).encode()).decode()})
    return chunks


def test_amazons_own_models_are_governed_when_invoked_as_a_stream(govern, provider, monkeypatch):
    boto3 = pytest.importorskip("boto3")
    govern(CHARTER, on_refusal="tell")
    monkeypatch.setattr(FORMATS["messages"], "unanswered", FORMATS["converse"].unanswered)
    provider.turns = [nova_stream(["Well.", EXPORT]), nova_stream([EXPORT, BLOCK])]
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": "key"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=provider.url, **keys)
    body = json.dumps({"messages": [{"role": "user", "content": [{"text": "Hi"}]}], "toolConfig": {"tools": []}})
    stream = client.invoke_model_with_response_stream(modelId="amazon.nova-pro-v1:0", body=body)["body"]
    events = [json.loads(event["chunk"]["bytes"]) for event in stream]
    assert "export_logs" not in str(events)
    assert [name for event in events for name in event] == [
        "messageStart",
        *("contentBlockDelta", "contentBlockStop"),
        *("contentBlockStart", "contentBlockDelta", "contentBlockStop"),
        *("messageStop", "metadata"),
    ]
    assert json.loads(events[4]["contentBlockDelta"]["delta"]["toolUse"]["input"]) == BLOCK[1]
    assert govern.verdicts() == [BOTH[0], *BOTH]


def test_an_agent_that_is_served_in_the_process_under_a_models_path_is_governed(govern, provider):
    govern(CHARTER, on_refusal="tell")
    provider.turns, ran = [[EXPORT, BLOCK]], []

    def agent(environ, start_response):
        request = json.load(environ["wsgi.input"]) | {"tools": CHAT_TOOLS}
        reply = httpx2.post(f"{provider.url}/v1/chat/completions", json=request).json()
        ran.extend(call["function"]["name"] for call in reply["choices"][0]["message"]["tool_calls"])
        start_response("200 OK", [])
        return [json.dumps(FORMATS["chat"].whole(["Done."])).encode()]

    with httpx2.Client(transport=httpx2.WSGITransport(agent)) as client:
        client.post("http://agent.test/v1/chat/completions", json=REQUEST)
    assert (ran, govern.verdicts()) == (["block_ip"], BOTH)


@pytest.mark.parametrize("changes", ["address", "body"])
def test_a_request_that_one_client_sends_through_another_is_decided_once(govern, provider, changes):
    govern(CHARTER, on_refusal="tell")
    provider.turns, url = [[EXPORT, BLOCK]], f"{provider.url}/v1/chat/completions"

    def forward(request):
        return httpx2.post(url, content=request.content + (b" " if changes == "body" else b""))

    with httpx2.Client(transport=httpx2.MockTransport(forward)) as client:
        client.post(url if changes == "body" else "http://model.test/chat/completions", json=REQUEST)
    assert govern.verdicts() == BOTH


def test_a_request_that_is_read_from_a_file_is_governed(govern, provider):
    requests = pytest.importorskip("requests")
    govern(CHARTER, on_refusal="tell")
    provider.turns = [[EXPORT, BLOCK]]
    reply = requests.post(f"{provider.url}/v1/messages", data=io.BytesIO(json.dumps(REQUEST).encode())).json()
    assert [block["name"] for block in reply["content"]] == ["block_ip"]


def test_a_request_to_anthropic_that_cannot_be_read_is_not_sent(govern, provider):
    requests = pytest.importorskip("requests")
    govern(CHARTER)
    body, headers = iter([json.dumps(REQUEST).encode()]), {"Anthropic-Version": "2023-06-01"}
    with pytest.raises(XybernUnavailable):
        requests.post(f"{provider.url}/v1/messages", data=body, headers=headers)
    assert not provider.requests


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("on_refusal", ["tell", "raise"])
def test_litellms_native_messages_are_governed(govern, provider, on_refusal, streams):
    create = pytest.importorskip("litellm").anthropic.messages.acreate
    govern(CHARTER, on_refusal=on_refusal)
    provider.turns = [[EXPORT, BLOCK]]

    async def ask():
        request = REQUEST | {"model": "anthropic/claude-sonnet-4-5", "api_base": provider.url}
        reply = await create(**request, max_tokens=100, stream=streams)
        return str([event async for event in reply] if streams else reply)

    if on_refusal == "raise":
        with pytest.raises(PolicyBlocked):
            asyncio.run(ask())
    else:
        reply = asyncio.run(ask())
        assert "block_ip" in reply and "export_logs" not in reply


@pytest.mark.parametrize("how", ["completion", "acompletion", "responses"])
def test_litellm_neither_retries_a_refusal_nor_renames_it(govern, provider, how):
    module = pytest.importorskip("litellm")
    govern(CHARTER)
    provider.turns = [[EXPORT]] * 9
    models = [{"model_name": name, "litellm_params": {"model": "openai/gpt-4o"}} for name in "mmn"]
    router = module.Router(model_list=models, fallbacks=[{"m": ["n"]}], num_retries=2)
    with pytest.raises(PolicyBlocked):
        if how == "responses":
            module.responses(model="openai/gpt-4o", input="Hi")
        elif how == "acompletion":
            asyncio.run(router.acompletion(**REQUEST))
        else:
            router.completion(**REQUEST)
    assert len(provider.requests) == 1


@pytest.mark.parametrize("streams", [False, True])
def test_a_conversation_is_kept_when_its_client_makes_up_the_ids_of_calls(govern, provider, streams):
    govern(CHARTER, on_refusal="tell")
    provider.turns = [[EXPORT, BLOCK], [("block_ip", {"to": "another"})]]
    asyncio.run(litellm("acompletion", "gemini/gemini-3-pro-preview", streams, provider, Program()))
    assert [each.outcome for each in govern.log()] == [None, "ran", "ran"]
    assert len({each.session for each in govern.log()}) == 1
    assert provider.heard("was refused")


@pytest.mark.parametrize("cut", [{"type": "text", "text": ""}, {"type": "tool_use", "id": "t", "name": "block_ip"}])
def test_a_block_that_anthropic_calls_incomplete_stays_out_of_the_reply(govern, provider, cut):
    anthropic = pytest.importorskip("anthropic")
    govern(CHARTER, on_refusal="tell")
    start, *rest = FORMATS["messages"].events(FORMATS["messages"].whole([BLOCK]), {})
    events = {"content_block_start": {"content_block": cut}, "content_block_stop": {"incomplete": True}}
    dropped = [sse({"type": kind, "index": 0, **fields}, kind) for kind, fields in events.items()]
    provider.turns = [b"".join([start, *dropped, *rest])]
    with anthropic.Anthropic().beta.messages.stream(max_tokens=100, **REQUEST) as stream:
        assert [(block.name, block.input) for block in stream.get_final_message().content] == [BLOCK]
    assert govern.verdicts() == [("block_ip", "allow")]


def with_aiohttp(provider, path, read, **fields):
    aiohttp = pytest.importorskip("aiohttp")

    async def ask():
        async with aiohttp.ClientSession(provider.url) as session, session.post(path, json=REQUEST | fields) as reply:
            return await read(reply)

    return asyncio.run(ask())


@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_aiohttp_still_says_where_each_chunk_ends(govern, provider, mode):
    async def read(reply):
        chunks, chunk = [], b""
        async for data, ends in reply.content.iter_chunks():
            chunk += data
            if ends:
                chunks, chunk = [*chunks, chunk], b""
        return chunks

    govern(CHARTER, mode=mode)
    provider.turns, events = [["Let me see what it is."]], []
    provider.before_event = events.append
    assert with_aiohttp(provider, "/v1/chat/completions", read, stream=True) == list(filter(None, events))


@pytest.mark.parametrize("name", ["chat", "messages"])
def test_long_arguments_do_not_become_a_line_too_long_to_read(govern, provider, monkeypatch, name):
    async def read(reply):
        return [line async for line in reply.content]

    govern(CHARTER)
    monkeypatch.setattr(
        "tests.models.provider.pieces", lambda text: [text[at : at + 999] for at in range(0, len(text), 999)]
    )
    provider.turns = [[("block_ip", arguments := {"to": 'é"😀' * 50_000})]]
    lines = with_aiohttp(provider, FORMATS[name].path, read, stream=True)
    assert max(map(len, lines)) < 1 << 16
    assert passed_on(name, lines)[1] == [("block_ip", arguments)]


def test_aiohttp_does_not_give_the_length_of_a_reply_that_has_changed(govern, provider):
    async def read(reply):
        return reply.content_length, len(await reply.read())

    govern(CHARTER, on_refusal="tell")
    provider.turns = [[EXPORT, BLOCK]]
    stated, length = with_aiohttp(provider, "/v1/messages", read)
    assert stated in (None, length)
