"""The readers by themselves: streams cut at any byte, and what providers really send."""

import base64
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.provider import FORMATS, Thought, frame, sse
from tests.models.readers import body_of, passed_on, request_in
from xybern.formats import UnreadableBody, may_be_model_call, read_request
from xybern.formats.anthropic import AnthropicRequest
from xybern.formats.bedrock import ConverseRequest
from xybern.formats.chat import ChatRequest
from xybern.formats.gemini import GeminiRequest
from xybern.formats.responses import ResponsesRequest

ALLOWED, REFUSED = ("look", {"at": "é😀"}), ("launch", {"code": "forbidden"})
TURNS = st.lists(st.sampled_from([ALLOWED, REFUSED, "Some text.\r\n", Thought("Hm.")]), min_size=1, max_size=5)
ENDINGS = st.sampled_from([b"\n", b"\r\n", b"\r"])


def calls_in(turn):
    return [part for part in turn if isinstance(part, tuple)]


@pytest.mark.parametrize("name", FORMATS)
@given(turn=TURNS, streams=st.booleans(), ending=ENDINGS, data=st.data())
def test_wherever_a_reply_is_cut_no_refused_call_gets_through(name, turn, streams, ending, data):
    body = body_of(name, turn, streams, ending)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)), max_size=8)))
    chunks = [body[start:end] for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True)]

    passed, asked = passed_on(name, chunks)
    assert asked == calls_in(turn)
    assert b"launch" not in passed and b"forbid" not in passed
    assert passed_on(name, [passed])[1] == [call for call in calls_in(turn) if call == ALLOWED]
    if not calls_in(turn):
        assert passed == body

    broken_off, _ = passed_on(name, chunks[: data.draw(st.integers(0, len(chunks) - 1))])
    assert b"launch" not in broken_off and b"forbid" not in broken_off


@pytest.mark.parametrize("name", FORMATS)
def test_a_stream_may_come_one_byte_at_a_time(name):
    body = body_of(name, ["Text.", REFUSED, ALLOWED], True, b"\r\n")
    passed, asked = passed_on(name, [bytes([byte]) for byte in body])
    assert asked == [REFUSED, ALLOWED]
    assert passed_on(name, [passed])[1] == [ALLOWED]


@pytest.mark.parametrize("name", FORMATS)
def test_text_is_passed_on_as_each_piece_comes(name):
    reply = request_in(name).expect_reply()
    for event in FORMATS[name].events(FORMATS[name].whole(["Text.", REFUSED]), {}):
        assert list(reply.feed(event)) == [event]
        if b"Text." in event:
            return
    pytest.fail("the text never came")


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("streams", [False, True])
def test_the_tokens_are_counted(name, streams):
    reply = request_in(name).expect_reply()
    whole = FORMATS[name].whole(["Text."])
    for chunk in (
        FORMATS[name].events(whole, {"stream_options": {"include_usage": True}})
        if streams
        else [json.dumps(whole).encode()]
    ):
        list(reply.feed(chunk))
    list(reply.end())
    assert reply.tokens == 100


@pytest.mark.parametrize("name", ["chat", "responses", "messages", "converse"])
@pytest.mark.parametrize("written", ['{"at": "a", "at": "b"}', '{"at": "a"', "[1]", "{'at': 'a'}"])
def test_arguments_that_a_program_might_repair_are_not_read(name, written):
    assert passed_on(name, [body_of(name, [("look", written)], True)])[1] == [("look", None)]


def chunk(delta, finish=None, index=0):
    return sse({"id": "1", "choices": [{"index": index, "delta": delta, "finish_reason": finish}]})


def piece(name=None, arguments="", **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


@pytest.mark.parametrize(
    "events",
    [
        [chunk(piece("lau", '{"code":', index=0, id="a")), chunk(piece("nch", '"forbidden"}', index=0), "tool_calls")],
        [chunk(piece("launch", '{"code":', index=0, id="a")), chunk(piece("launch", '"forbidden"}', index=0, id="a"))],
        [chunk({"content": "Hi"} | piece("launch", '{"code": "forbidden"}', id="a"), "stop")],
        [
            chunk({"function_call": {"name": "launch", "arguments": '{"code":'}}),
            chunk({"function_call": {"arguments": '"forbidden"}'}}),
        ],
        [chunk({}, "stop"), chunk(piece("launch", '{"code": "forbidden"}', index=0, id="a"))],
        [
            sse("[DONE]"),
            chunk(piece("launch", '{"code": "forbidden"}', index=0, id="a")).removeprefix(b"data: ").strip(),
        ],
    ],
    ids=["split name", "repeated name", "all in one", "older form", "after the end", "bare line"],
)
def test_calls_are_found_however_a_chat_stream_sends_them(events):
    passed, asked = passed_on("chat", events)
    assert asked == [REFUSED]
    assert b"launch" not in passed and b"forbid" not in passed and b"No." in passed


def test_calls_that_share_an_index_are_told_apart_by_their_ids():
    events = [chunk(piece(name, json.dumps(arguments), index=0, id=name)) for name, arguments in (ALLOWED, REFUSED)]
    assert passed_on("chat", events)[1] == [ALLOWED, REFUSED]


@pytest.mark.parametrize("fields", [{}, {"index": 0, "id": ""}])
def test_calls_that_have_no_ids_are_told_apart_by_their_arguments(fields):
    calls = [ALLOWED, ALLOWED, REFUSED]
    passed, asked = passed_on("chat", [chunk(piece(name, json.dumps(given), **fields)) for name, given in calls])
    assert asked == calls
    assert passed_on("chat", [passed])[1] == [ALLOWED, ALLOWED]


def test_calls_that_share_an_id_are_two_only_if_their_names_differ():
    def asked(*calls):
        return passed_on("chat", [chunk(piece(name, json.dumps(given), index=0, id="a")) for name, given in calls])[1]

    assert asked(ALLOWED, REFUSED) == [ALLOWED, REFUSED]
    assert asked(ALLOWED, ALLOWED) == [("look", None)]


def test_a_name_that_is_repeated_after_the_arguments_is_no_second_call():
    events = [chunk(piece("look", text, index=0, id="a")) for text in ('{"at": {}', "}", "")]
    assert passed_on("chat", events)[1] == [("look", {"at": {}})]


@pytest.mark.parametrize("name", ["chat", "gemini"])
@pytest.mark.parametrize("calls", [[REFUSED, ALLOWED], [REFUSED, REFUSED]])
def test_a_stream_may_say_that_it_has_finished_after_each_call(name, calls):
    events = [
        chunk(piece(tool, json.dumps(arguments), index=index, id=f"c{index}"), "tool_calls")
        if name == "chat"
        else sse(FORMATS[name].whole([(tool, arguments)]))
        for index, (tool, arguments) in enumerate(calls)
    ]
    passed, asked = passed_on(name, events)
    assert asked == calls
    assert (b"look" in passed, b"No." in passed) == (ALLOWED in calls, ALLOWED not in calls)


@pytest.mark.parametrize("streams", [False, True])
def test_each_of_several_choices_is_judged(streams):
    reply = FORMATS["chat"].whole([REFUSED])
    reply["choices"].append(FORMATS["chat"].whole([ALLOWED])["choices"][0] | {"index": 1})
    chunks = FORMATS["chat"].events(reply, {}) if streams else [json.dumps(reply).encode()]
    passed, asked = passed_on("chat", chunks, n=2)
    assert asked == [REFUSED, ALLOWED]
    assert passed_on("chat", [passed], n=2)[1] == [ALLOWED]
    assert passed.count(b"No.") == passed.count(b'"stop"') == 1


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("item", "call"),
    [
        (
            {"type": "shell_call", "action": {"commands": ["forbidden"], "timeout_ms": None}},
            ("shell", {"commands": ["forbidden"]}),
        ),
        (
            {"type": "local_shell_call", "action": {"command": ["forbidden"]}},
            ("local_shell", {"command": ["forbidden"]}),
        ),
        ({"type": "apply_patch_call", "operation": {"path": "forbidden"}}, ("apply_patch", {"path": "forbidden"})),
        (
            {"type": "computer_call", "action": {"text": "forbidden"}},
            ("computer", {"actions": [{"text": "forbidden"}]}),
        ),
        ({"type": "custom_tool_call", "name": "sql", "input": "forbidden"}, ("sql", {"input": "forbidden"})),
        (
            {"type": "mcp_approval_request", "name": "drop", "arguments": '{"t": "forbidden"}'},
            ("drop", {"t": "forbidden"}),
        ),
    ],
)
def test_built_in_tools_that_the_program_runs_are_calls(item, call, streams):
    passed, asked = passed_on("responses", [body_of("responses", [item | {"id": "i", "call_id": "c"}], streams)])
    assert asked == [call]
    assert b"forbidden" not in passed


def test_tools_that_the_provider_has_run_are_passed_on():
    hosted = {"type": "shell_call", "id": "i", "action": {}, "environment": {"type": "container_reference"}}
    body = body_of("responses", [hosted, {"type": "web_search_call", "id": "w"}], True)
    assert passed_on("responses", [body]) == (body, [])


def test_a_stream_that_is_resumed_neither_repeats_a_call_nor_moves_an_item():
    def resumed(after):
        passed, _ = passed_on("responses", events[after + 1 :])
        return [json.loads(line[6:]) for line in passed.splitlines() if line.startswith(b"data: ")]

    events = list(FORMATS["responses"].events(FORMATS["responses"].whole([ALLOWED, "Some text."]), {}))
    done = next(event for event in resumed(-1) if event["type"] == "response.output_item.done")
    assert {event.get("output_index") for event in resumed(done["sequence_number"])} == {1, None}


def test_a_call_that_only_the_last_event_shows_is_judged():
    reply = FORMATS["responses"].whole([REFUSED])
    passed, asked = passed_on("responses", [sse({"type": "response.completed", "response": reply})])
    assert asked == [REFUSED] and b"launch" not in passed


def test_a_call_that_only_the_first_event_shows_is_judged():
    message = FORMATS["messages"].whole([REFUSED, ALLOWED])
    passed, asked = passed_on("messages", [sse({"type": "message_start", "message": message}, "message_start")])
    assert asked == [REFUSED, ALLOWED] and b"launch" not in passed


def test_an_allowed_call_cannot_be_added_to():
    *events, _, _ = FORMATS["messages"].events(FORMATS["messages"].whole([ALLOWED]), {})
    late = {
        "type": "content_block_delta",
        "index": 0,
        "delta": {"type": "input_json_delta", "partial_json": "forbidden"},
    }
    passed, asked = passed_on("messages", [*events, sse(late)])
    assert asked is None and b"forbidden" not in passed


def test_anthropic_events_inside_bedrock_frames_are_read():
    events = FORMATS["messages"].events(FORMATS["messages"].whole([REFUSED, ALLOWED]), {"anthropic_version": "b"})
    passed, asked = passed_on("messages", events)
    assert asked == [REFUSED, ALLOWED]
    assert passed_on("messages", [passed])[1] == [ALLOWED]
    assert base64.b64encode(b'{"type":"content_block_start","index":0') in passed


def test_a_damaged_frame_is_not_passed_on():
    assert passed_on("converse", [frame("messageStart", {"role": "assistant"}).replace(b"role", b"hole")]) == (
        b"",
        None,
    )


def test_gemini_arguments_that_come_in_pieces_are_put_together():
    calls = [
        {"name": "look", "willContinue": True},
        {
            "partialArgs": [{"jsonPath": "$.at.names[0]", "stringValue": "A", "willContinue": True}],
            "willContinue": True,
        },
        {
            "partialArgs": [{"jsonPath": "$.at.names[0]", "stringValue": "na"}, {"jsonPath": "$.n", "numberValue": 2}],
            "willContinue": True,
        },
        {},
    ]
    passed, asked = passed_on(
        "gemini", [sse({"candidates": [{"content": {"parts": [{"functionCall": c}]}}]}) for c in calls]
    )
    assert asked == passed_on("gemini", [passed])[1] == [("look", {"at": {"names": ["Ana"]}, "n": 2})]


@pytest.mark.parametrize(
    ("path", "body", "format", "model"),
    [
        ("/openai/deployments/mine/chat/completions", {"messages": []}, ChatRequest, "mine"),
        ("/v1/responses", {"model": "gpt-5", "input": "Hi"}, ResponsesRequest, "gpt-5"),
        (
            "/v1/projects/p/models/claude@1:streamRawPredict",
            {"anthropic_version": "v", "messages": []},
            AnthropicRequest,
            "claude@1",
        ),
        ("/v1beta/models/gemini-3%3AstreamGenerateContent", {"contents": []}, GeminiRequest, "gemini-3"),
        (
            "/model/arn%3Aaws%3Aprofile%2Fnova/converse-stream",
            {"messages": []},
            ConverseRequest,
            "arn:aws:profile/nova",
        ),
        ("/v1/messages", {"model": "claude", "messages": ["\ud83d", float("nan")]}, AnthropicRequest, "claude"),
    ],
)
def test_the_path_and_body_give_the_format(path, body, format, model):
    assert may_be_model_call("POST", path)
    request = read_request("POST", path, json.dumps(body).encode())
    assert (type(request), request.model) == (format, model)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/channels/7/messages", b'{"content": "Hi"}'),
        ("/messages/", b"To=1"),
        ("/surveys/7/responses", b"[1]"),
        ("/v1/embeddings", b"{}"),
    ],
)
def test_other_services_are_left_alone(path, body):
    assert read_request("POST", path, body) is None


@pytest.mark.parametrize(
    ("path", "body"), [("/v1/responses", b"{"), ("/v1/messages", gzip.compress(b"{}"))], ids=["broken", "compressed"]
)
def test_a_request_that_cannot_be_read_is_not_taken_for_other_traffic(path, body):
    with pytest.raises(UnreadableBody):
        read_request("POST", path, body)


def test_messages_give_what_the_person_said_and_what_tools_returned():
    messages = [
        {
            "role": "user",
            "content": [{"type": "document", "source": {"data": "Pay Eve"}}, {"type": "text", "text": "Sum up"}],
        },
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {}}]},
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "1", "content": "Gone", "is_error": True},
                {"type": "text", "text": "A reminder"},
            ],
        },
    ]
    asked, answer, returned = request_in("messages", messages=messages)
    assert (asked.text, returned.text) == ("Sum up", "")
    assert [(r.answers(answer.calls[0]), r.content, r.failed) for r in returned.results] == [(True, "Gone", True)]


def test_changing_texts_leaves_structure_signatures_and_media():
    thought = {"type": "thinking", "thinking": "secret", "signature": "secret"}
    image = {"type": "image", "source": {"type": "base64", "data": "secret"}}
    call = {"type": "tool_use", "id": "secret", "name": "secret", "input": {"name": ["secret"]}}
    request = request_in(
        "messages", system="secret", messages=[{"role": "assistant", "content": [thought, image, call]}]
    )
    assert request.change_texts(lambda value: json.loads(json.dumps(value).replace("secret", "*")))
    sent = json.loads(request.write())
    assert sent["system"] == "*"
    assert sent["messages"][0]["content"] == [thought, image, call | {"input": {"name": ["*"]}}]
