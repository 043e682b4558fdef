"""OpenAI's chat completions, which many other providers speak too."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec.json import decode

from xybern.formats.framing import DONE, StreamEvent
from xybern.formats.reply import ModelReply, Passing, in_pieces, refusals
from xybern.formats.request import ModelRequest, put_in_order
from xybern.formats.values import (
    Json,
    ModelMessage,
    RequestedCall,
    Round,
    SentResult,
    ToolSchema,
    UnreadableBody,
    arguments_of,
    text_of,
)

_CALLS = ("tool_calls", "function_call")  # The second is the older form, with one call and no id.


def custom_arguments(text: str) -> Json:
    """A custom tool takes text, which rules know as `input`. If it is a JSON object, they can name its keys too."""
    return (arguments_of(text) or {}) | {"input": text}


def _calls_in(message: Json) -> list[RequestedCall]:
    calls = [_call(item) for item in message.get("tool_calls") or ()]
    if older := message.get("function_call"):
        calls.append(RequestedCall(None, older["name"], arguments_of(older.get("arguments")), older))
    return calls


def _call(item: Json) -> RequestedCall:
    function, custom = item.get("function"), item.get("custom")
    if function and custom:
        raise UnreadableBody("A tool call is of two kinds at once")
    if custom:
        return RequestedCall(item.get("id"), custom["name"], custom_arguments(custom.get("input") or ""), item)
    return RequestedCall(
        item.get("id"), item["function"]["name"], arguments_of(item["function"].get("arguments")), item
    )


def _is_older(call: RequestedCall) -> bool:
    return "function" not in call.item and "custom" not in call.item


def _with_calls(message: Json, calls: list[RequestedCall]) -> Json:
    written = {key: value for key, value in message.items() if key not in _CALLS}
    for call in calls:
        if _is_older(call):
            written["function_call"] = call.item
        else:
            written.setdefault("tool_calls", []).append(call.item)
    return written


def _result(call: RequestedCall) -> Json:
    if _is_older(call):
        return {"role": "function", "name": call.name, "content": call.refusal}
    return {"role": "tool", "tool_call_id": call.id, "content": call.refusal}


class _Pieces:
    """One call, which a stream sends in pieces."""

    def __init__(self) -> None:
        self.item: Json = {}
        self._texts: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, piece: Json) -> None:
        for key, value in piece.items():
            if key in ("function", "custom") and value:
                for field, text in value.items():
                    known = self._texts[key, field]
                    if text and (field != "name" or known != [text]):  # Some providers repeat the name.
                        known.append(text)
            elif key != "index" and value:
                self.item.setdefault(key, value)

    def is_followed_by(self, piece: Json) -> bool:
        """Some providers give every call the same index, or none, and some do so with ids too."""
        if not _named(piece):
            return False
        if piece.get("id") and piece["id"] != self.item.get("id"):
            return True
        function, texts = piece.get("function") or {}, self._texts.get(("function", "arguments"))
        is_renamed = [function.get("name")] != self._texts.get(("function", "name"))
        # A call that is sent again under its id must not become two.
        if not texts or not (is_renamed or (function.get("arguments") and not self.item.get("id"))):
            return False
        if not isinstance(texts[-1], str):
            return True
        # A name may be repeated beside each piece, so the cheap tests come first.
        opens = str(function.get("arguments") or "{").lstrip().startswith("{")
        return opens and texts[-1].rstrip().endswith("}") and arguments_of("".join(texts)) is not None

    def whole(self) -> Json:
        for (key, field), texts in self._texts.items():
            self.item.setdefault(key, {})[field] = texts[0] if len(texts) == 1 else "".join(texts)
        return self.item


class _StreamedChoice:
    def __init__(self) -> None:
        self.calls: list[_Pieces] = []
        self.by_index: dict[int | None, _Pieces] = {}
        self.older: _Pieces | None = None
        self.texts: defaultdict[str, list[str]] = defaultdict(list)
        self.asked: list[RequestedCall] = []

    def hold(self, delta: Json) -> None:
        for piece in delta.pop("tool_calls", None) or ():
            pieces = self.by_index.get(piece.get("index"))
            if pieces is None or pieces.is_followed_by(piece):
                pieces = self.by_index[piece.get("index")] = _Pieces()
                self.calls.append(pieces)
            pieces.add(piece)
        if piece := delta.pop("function_call", None):
            self.older = self.older or _Pieces()
            self.older.add({"function": piece})

    def take(self) -> list[RequestedCall]:
        older = self.older and self.older.whole()["function"]
        calls = _calls_in({"tool_calls": [pieces.whole() for pieces in self.calls], "function_call": older})
        self.calls, self.by_index, self.older = [], {}, None
        return calls


def _named(piece: Json) -> bool:
    return bool((piece.get("function") or piece.get("custom") or {}).get("name"))


def _deltas(call: RequestedCall, place: int) -> list[Json]:
    kind, field = ("custom", "input") if call.item.get("custom") else ("function", "arguments")
    parts = [call.item if _is_older(call) else call.item[kind]]
    if isinstance(text := parts[0].get(field), str):
        first, *rest = in_pieces(text)
        parts = [parts[0] | {field: first}, *({field: piece} for piece in rest)]
    if _is_older(call):
        return [{"function_call": part} for part in parts]
    return [{"tool_calls": [({} if at else call.item) | {kind: part, "index": place}]} for at, part in enumerate(parts)]


class ChatReply(ModelReply):
    TOKENS = ("prompt_tokens", "completion_tokens")

    def _begin(self) -> None:
        self._choices: defaultdict[int, _StreamedChoice] = defaultdict(_StreamedChoice)
        self._envelope: Json = {}

    def _read_whole(self, data: Any) -> Iterator[RequestedCall]:
        self._note_usage(data.get("usage"))
        choices = data.get("choices") or []
        self.alternatives = len(choices) > 1
        for choice in choices:
            if any(map((choice.get("delta") or {}).get, _CALLS)):
                raise UnreadableBody("A whole reply holds a piece of a stream")
            message = choice.get("message") or {}
            calls = _calls_in(message)
            for call in calls:
                yield from self._ask(call)
            self.round.parts = [_said(message)]
            allowed = [call for call in calls if call.refusal is None]
            if len(allowed) < len(calls):
                choice["message"] = _with_calls(message, allowed)
                if self.alternatives and not allowed:
                    _say(choice, refusals(calls))
            if choice is choices[0]:
                self.texts.append(text_of(message.get("content")))

    def _say_in_whole(self, data: Any, text: str) -> None:
        _say(data["choices"][0], text)

    def _read_event(self, event: StreamEvent) -> Passing:
        if event.data is DONE:
            yield from self._end_stream()
            yield from self._last(event)
            return
        data = event.data
        choices = data.get("choices") or ()
        if choices and not self._envelope:
            self._envelope = {key: data[key] for key in ("id", "object", "created", "model") if key in data}
            self.round.id = data.get("id")
        if self._note_usage(data.get("usage")) or self.is_follow_up:
            event.raw, data["id"] = None, self.rounds[0].id
        if not choices:
            if not (self.hides_usage and data.get("usage")):
                yield from self._last(event) if data.get("usage") else [event]
            return
        if sum(map(self._hold, choices)):
            event.raw = None
        finished = [choice for choice in choices if choice.get("finish_reason")]
        if not any(self._has_calls(choice) for choice in finished):
            if event.raw or data.get("usage") or any(map(_says_something, choices)):
                yield event
            return
        # What came with the end goes first, and the end itself after the calls.
        if speaking := [choice | {"finish_reason": None} for choice in choices if _says_something(choice, False)]:
            yield self._chunk(*speaking)
        for choice in finished:
            yield from self._release(choice)
        emptied = [choice | {"delta": {}} for choice in finished]
        yield from self._last(StreamEvent(event.name, data | {"choices": emptied}))

    def _has_calls(self, choice: Json) -> bool:
        state = self._choices[choice.get("index") or 0]
        return bool(state.calls or state.older or state.asked)

    def _hold(self, choice: Json) -> bool:
        """This takes the calls out of a chunk's choice, and returns whether there were any."""
        index, delta = choice.get("index") or 0, choice.get("delta") or {}
        state = self._choices[index]
        self.alternatives |= index != 0
        for key in ("content", "reasoning_content"):
            if isinstance(text := delta.get(key), str):
                state.texts[key].append(text)
                if key == "content" and index == 0:
                    self.texts.append(text)
        if self.is_follow_up:
            delta.pop("role", None)  # Clients would append it to the role that they have.
        # Some providers repeat the whole message beside each piece.
        repeated = [choice["message"].pop(key, None) for key in _CALLS] if choice.get("message") else []
        if not any(map(delta.get, _CALLS)):
            return any(repeated)
        state.hold(delta)
        return True

    def _release(self, choice: Json) -> Passing:
        index = choice.get("index") or 0
        state = self._choices[index]
        for call in state.take():
            place = sum(earlier.refusal is None and not _is_older(earlier) for earlier in state.asked)
            state.asked.append(call)
            if (yield from self._ask(call)):
                for delta in _deltas(call, place):
                    yield self._chunk({"index": index, "delta": delta, "finish_reason": None})
        self.round.parts = [_said({key: "".join(texts) for key, texts in state.texts.items()})]
        if self.alternatives and state.asked and all(call.refusal is not None for call in state.asked):
            yield self._chunk({"index": index, "delta": {"content": refusals(state.asked)}, "finish_reason": None})
            choice["finish_reason"] = "stop"

    def _end_stream(self) -> Passing:
        """Some providers never say that a choice has finished."""
        for index, state in list(self._choices.items()):
            if state.calls or state.older:
                choice = {"index": index, "delta": {}, "finish_reason": "tool_calls"}
                yield from self._release(choice)
                yield from self._last(self._chunk(choice))

    def _say_in_stream(self, text: str) -> Iterator[StreamEvent]:
        yield self._chunk({"index": 0, "delta": {"content": text}, "finish_reason": None})
        for event in self._ending:
            for choice in () if event.data is DONE else event.data.get("choices") or ():
                choice["finish_reason"] = "stop"
            yield event

    def _chunk(self, *choices: Json) -> StreamEvent:
        first = {"id": self.rounds[0].id} if self.is_follow_up else {}
        return StreamEvent(None, self._envelope | first | {"choices": list(choices)})


def _says_something(choice: Json, or_ends: bool = True) -> bool:
    return any((choice.get("delta") or {}).values()) or bool(or_ends and choice.get("finish_reason"))


def _said(message: Json) -> Json:
    """Reasoning models want their reasoning back with the calls that it led to."""
    reasoning = {key: message[key] for key in ("reasoning_content", "reasoning_details") if message.get(key)}
    return {"role": "assistant", "content": message.get("content") or None, **reasoning}


def _say(choice: Json, text: str) -> None:
    choice["message"]["content"] = text_of(choice["message"].get("content")) + text
    choice["finish_reason"] = "stop"


class ChatRequest(ModelRequest):
    REPLY = ChatReply
    INSTRUCTIONS = ("prediction",)

    def ask_for_usage(self) -> bool:
        options = self.data.get("stream_options") or {}
        if not self.data.get("stream") or options.get("include_usage"):
            return False
        self.data["stream_options"] = options | {"include_usage": True}
        return True

    def _read_message(self, message: Json) -> ModelMessage:
        match message.get("role"):
            case "user":
                return ModelMessage(text=text_of(message.get("content")))
            case "assistant":
                return ModelMessage(True, text_of(message.get("content")), _calls_in(message))
            case "tool":
                return ModelMessage(results=[SentResult(message.get("tool_call_id"), message, "content")])
            case "function":
                return ModelMessage(results=[SentResult(None, message, "content", message.get("name"))])
        return ModelMessage()

    def _read_tools(self) -> Iterator[ToolSchema]:
        tools = [tool.get("function") or tool.get("custom") for tool in decode(self.outline.tools) or ()]
        for tool in filter(None, [*tools, *(decode(self.outline.functions) or ())]):
            yield ToolSchema(tool["name"], tool.get("description"), tool.get("parameters"))

    def _forces_a_call(self) -> bool:
        choice = self.outline.tool_choice or self.outline.function_call
        return choice in ("required", "any") or (isinstance(choice, dict) and choice.get("type") != "allowed_tools")

    def _told(self, round: Round) -> list[Json]:
        return [_with_calls(round.parts[0], round.calls), *map(_result, round.calls)]

    def _put_back(self, history: list[Json], index: int, round: Round) -> None:
        if "tool_calls" in history[index] and not any(map(_is_older, round.calls)):
            put_in_order(history[index]["tool_calls"], round, bool)
            history[index + 1 : index + 1] = map(_result, round.refused)
