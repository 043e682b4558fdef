"""OpenAI's Responses."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

from msgspec.json import decode

from xybern.formats.chat import custom_arguments
from xybern.formats.framing import DONE, StreamEvent, typed_event
from xybern.formats.reply import ModelReply, Passing
from xybern.formats.request import ModelRequest, Outline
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

# The program runs these built-in tools itself, and each keeps its arguments in a field of its own.
_LOCAL = {"shell_call": "action", "local_shell_call": "action", "apply_patch_call": "operation"}
# The input of these is streamed, in this field and by these events.
_STREAMED = {
    "function_call": ("arguments", "response.function_call_arguments"),
    "custom_tool_call": ("input", "response.custom_tool_call_input"),
}
_PIECES = tuple(events for _, events in _STREAMED.values())
_ENDS = ("response.completed", "response.incomplete")
_MAX_SKIPPED = 1024
# The result of a computer call must be a picture.
_BLANK = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


def _is_call(item: Json) -> bool:
    kind = item.get("type")
    if kind == "shell_call":
        return not (item.get("environment") or {}).get("type", "").startswith("container")
    return kind in _STREAMED or kind in _LOCAL or kind in ("computer_call", "mcp_approval_request")


def _call_in(item: Json) -> RequestedCall | None:
    if not _is_call(item):
        return None
    kind, id = item["type"], item.get("call_id") or item.get("id")
    if kind == "custom_tool_call":
        return RequestedCall(id, item["name"], custom_arguments(item.get("input") or ""), item)
    if kind == "computer_call":
        steps = filter(None, [item.get("action"), *(item.get("actions") or ())])
        return RequestedCall(id, "computer", {"actions": list(map(_given, steps))}, item)
    if kind in _LOCAL:
        return RequestedCall(id, kind.removesuffix("_call"), _given(item[_LOCAL[kind]]), item)
    return RequestedCall(id, item["name"], arguments_of(item.get("arguments")), item)


def _given(action: Json) -> Json:
    return {name: value for name, value in action.items() if value is not None}


def _results(call: RequestedCall) -> list[Json]:
    kind, text = call.item["type"], call.refusal
    result: Json = {"type": f"{kind}_output", "call_id": call.id, "output": text}
    match kind:
        case "mcp_approval_request":
            return [{"type": "mcp_approval_response", "approval_request_id": call.id, "approve": False, "reason": text}]
        case "computer_call":
            picture = {"type": "computer_screenshot", "image_url": _BLANK}
            return [result | {"output": picture}, {"role": "developer", "content": text}]
        case "shell_call":
            result["output"] = [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]
        case "apply_patch_call":
            result["status"] = "failed"
    return [result]


def _all_results(calls: list[RequestedCall]) -> list[Json]:
    return [result for call in calls for result in _results(call)]


class ResponsesReply(ModelReply):
    TOKENS = ("input_tokens", "output_tokens")

    def __init__(self, alternatives: bool = False) -> None:
        self._shown: list[Json] = []  # The program has been given these items, in all rounds of a stream.
        self._sequence = -1
        super().__init__(alternatives)

    def _begin(self) -> None:
        self._places: dict[int, int | None] = {}  # These are the items' indexes as the program sees them.
        self._first_place = len(self._shown)

    def _allows(self, item: Json) -> Generator[RequestedCall, None, bool]:
        """A stream shows a call several times. It is asked about again only if it has changed."""
        call, parts = _call_in(item), self.round.parts
        if call is not None and (earlier := next(filter(call.is_same, self.round.calls), None)) and self._streams:
            return earlier.refusal is None
        before = parts[-1].get("id") if parts else None
        parts.append(item)
        if call is None:
            return True
        call.after = before
        return (yield from self._ask(call))

    def _read_whole(self, data: Any) -> Iterator[RequestedCall]:
        if "item" in data or "response" in data:
            raise UnreadableBody("A whole reply holds a piece of a stream")
        self._note_usage(data.get("usage"))
        self.round.id = self.round.shown_id = data.get("id")
        kept = []
        for item in data.get("output") or ():
            if (yield from self._allows(item)):
                kept.append(item)
        if self.round.refused:
            data["output"] = kept
        self.texts += [text_of(item.get("content")) for item in kept if item.get("type") == "message"]

    def _say_in_whole(self, data: Any, text: str) -> None:
        data["output"].append(self._message(text))

    def _read_event(self, event: StreamEvent) -> Passing:
        if event.data is DONE:
            yield from self._last(event)
            return
        for item in self._pass(event):
            yield item if isinstance(item, RequestedCall) else self._numbered(item)

    def _pass(self, event: StreamEvent) -> Passing:
        data = event.data
        kind, index, item = data.get("type") or event.name or "", data.get("output_index"), data.get("item")
        if index and not (self._shown or self._places or self.is_follow_up):
            self._shown += [{}] * min(index, _MAX_SKIPPED)  # The program has resumed a stream, and has these items.
        if data.get("response") is not None:
            yield from self._snapshot(event, kind)
        elif item is not None and _is_call(item):
            self._places[index] = None
            if kind == "response.output_item.done" and (yield from self._allows(item)):
                *opening, done = self._item_events(item)
                # A program resumes after the last number that it has seen, and must not get the call again.
                done.data["sequence_number"] = data.get("sequence_number")
                yield from (*opening, done)
        elif kind.startswith(_PIECES):
            return  # The finished item says all that these do.
        elif index is None:
            yield event
        else:
            if index not in self._places:
                self._places[index] = len(self._shown)
                self._shown.append(item or {})
            if (place := self._places[index]) is None:
                return
            if kind == "response.output_item.done" and item is not None:
                self._shown[place] = item
                self.round.parts.append(item)
            elif kind == "response.output_text.delta":
                self.texts.append(data["delta"])
            if place != index:
                data["output_index"], event.raw = place, None
            yield event

    def _snapshot(self, event: StreamEvent, kind: str) -> Passing:
        """These events repeat the whole response. Clients insist that its id never changes."""
        response = event.data["response"]
        self.round.id = self.round.id or response.get("id")
        self.round.shown_id = self.rounds[0].id
        self._note_usage(response.get("usage"))
        output, ends = response.get("output") or [], kind in (*_ENDS, "response.failed")
        kept = []
        for item in output:
            if not _is_call(item) or (ends and (yield from self._allows(item))):
                kept.append(item)
        if self.is_follow_up:
            response["id"] = self.round.shown_id
            earlier, later = self._shown[: self._first_place], self._shown[self._first_place :]
            kept = [*filter(None, earlier), *(kept or later)]
        if self.is_follow_up or len(kept) < len(output):
            response["output"], event.raw = kept, None
        if kind in _ENDS:
            yield from self._last(event)
        elif ends or not self.is_follow_up:
            yield event

    def _item_events(self, item: Json) -> Iterator[StreamEvent]:
        at = {"output_index": len(self._shown)}
        self._shown.append(item)
        inside = {**at, "item_id": item.get("id")}
        if item["type"] in _STREAMED:
            field, events = _STREAMED[item["type"]]
            text = item.get(field) or ""
            yield typed_event("response.output_item.added", **at, item=item | {field: "", "status": "in_progress"})
            yield typed_event(f"{events}.delta", **inside, delta=text)
            yield typed_event(f"{events}.done", **inside, name=item["name"], **{field: text})
        elif item["type"] == "message":
            (part,), inside["content_index"] = item["content"], 0
            yield typed_event("response.output_item.added", **at, item=item | {"content": [], "status": "in_progress"})
            yield typed_event("response.content_part.added", **inside, part=part | {"text": ""})
            yield typed_event("response.output_text.delta", **inside, delta=part["text"], logprobs=[])
            yield typed_event("response.output_text.done", **inside, text=part["text"], logprobs=[])
            yield typed_event("response.content_part.done", **inside, part=part)
        else:
            yield typed_event("response.output_item.added", **at, item=item)
        yield typed_event("response.output_item.done", **at, item=item)

    def _numbered(self, event: StreamEvent) -> StreamEvent:
        number = event.data.get("sequence_number")
        if event.raw is None if number is None else number <= self._sequence:
            number = event.data["sequence_number"] = self._sequence + 1
            event.raw = None
        self._sequence = self._sequence if number is None else number
        return event

    def _say_in_stream(self, text: str) -> Iterator[StreamEvent]:
        yield from map(self._numbered, self._item_events(self._message(text)))
        for event in self._ending:
            if event.data is not DONE:
                event.data["response"]["output"], event.raw = [item for item in self._shown if item], None
                self._numbered(event)
            yield event

    def _message(self, text: str) -> Json:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        id = f"msg_xybern_{str(self.round.id)[-24:]}"
        return {"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content}


class ResponsesRequest(ModelRequest):
    REPLY = ResponsesReply
    HISTORY = "input"
    INSTRUCTIONS = ("instructions", "prompt")

    def __init__(self, body: bytes, outline: Outline, model: str | None = None) -> None:
        super().__init__(body, outline, model)
        stored = outline.conversation
        self.follows = outline.previous_response_id
        self.stored_as = stored.get("id") if isinstance(stored, dict) else stored

    def add_refusals(self, round: Round) -> None:
        if self.stored_as:  # The provider has added the input and the answer to its conversation.
            self.data["input"] = _all_results(round.calls)
        else:
            super().add_refusals(round)

    def _go_on_from(self, round: Round) -> None:
        self.data["previous_response_id"] = round.id
        self.data["input"][:0] = _all_results(round.refused)

    def _put_all_back(self, history: list[Json], rounds: Sequence[Round], latest: Round | None) -> None:
        """The provider insists that each of its reasoning items is followed by the item that it made next."""
        for round in rounds:
            if not self.stored_as:
                _put_back(history, round)
            elif round is latest:
                history[:0] = _all_results(round.refused)

    def _listed(self, history: Any) -> list[Any]:
        return [{"role": "user", "content": history}] if isinstance(history, str) else history or []

    def _read_message(self, message: Json) -> ModelMessage:
        kind = message.get("type") or "message"
        if kind == "message":
            role = message.get("role")
            return ModelMessage(
                role == "assistant", text_of(message.get("content")) if role in ("user", "assistant") else ""
            )
        if kind.endswith("_call_output"):
            id = message.get("call_id") or message.get("id")
            return ModelMessage(results=[SentResult(id, message, "output", failed=message.get("status") == "failed")])
        call = _call_in(message)
        return ModelMessage(True, calls=[call]) if call else ModelMessage(from_model=kind == "reasoning")

    def _read_tools(self) -> Iterator[ToolSchema]:
        for entry in decode(self.outline.tools) or ():
            for tool in entry.get("tools") or [entry]:  # A namespace holds tools of its own.
                yield ToolSchema(tool.get("name") or tool["type"], tool.get("description"), tool.get("parameters"))

    def _forces_a_call(self) -> bool:
        choice = self.outline.tool_choice
        return choice == "required" or (isinstance(choice, dict) and choice.get("type") == "function")

    def _told(self, round: Round) -> list[Json]:
        said = round.parts
        if self.data.get("store") is False:  # The provider cannot look up an item that is named only by its id.
            said = [item for item in said if item.get("type") != "reasoning" or item.get("encrypted_content")]
            said = list(map(_without_id, said))
        return said + _all_results(round.calls)


def _put_back(history: list[Json], round: Round) -> None:
    siblings = {call.id for call in round.allowed}
    for call in round.refused:
        after = next((at + 1 for at, item in enumerate(history) if call.after and item.get("id") == call.after), None)
        beside = next((at for at, item in enumerate(history) if item.get("call_id") in siblings), None)
        if (at := after or beside) is not None:
            history.insert(at, call.item if after else _without_id(call.item))
            while at < len(history) and _is_call(history[at]):
                at += 1
            history[at:at] = _results(call)


def _without_id(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != "id" or item.get("type") not in _STREAMED}
