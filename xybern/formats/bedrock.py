"""Amazon Bedrock's Converse."""

import json
from collections.abc import Iterator
from typing import Any

from msgspec.json import decode

from xybern.formats.blocks import BlockReply, StreamedBlock
from xybern.formats.framing import StreamEvent
from xybern.formats.reply import Passing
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

_EVENTS = {"messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop", "metadata"}


class _NestedEvent(StreamEvent):
    beside: Json | None = None  # Bedrock adds its metrics to the last event.


def _is_call(block: Json) -> bool:
    return block.get("toolUse") is not None and block["toolUse"].get("type") != "server_tool_use"


def _call_in(block: Json) -> RequestedCall | None:
    if not _is_call(block):
        return None
    use = block["toolUse"]
    call = RequestedCall(use.get("toolUseId"), use["name"], arguments_of(use.get("input")), block)
    use["input"] = call.arguments or {}
    return call


def _result(call: RequestedCall) -> Json:
    """Only some models accept a `status`, so the text alone says that the call failed."""
    return {"toolResult": {"toolUseId": call.id, "content": [{"text": call.refusal}]}}


class ConverseReply(BlockReply):
    TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens")
    INDEX = "contentBlockIndex"
    _call_in = staticmethod(_call_in)
    _nests = False

    def _read_whole(self, data: Any) -> Iterator[RequestedCall]:
        self._note_usage(data.get("usage"))
        yield from self._filter(data["output"]["message"]["content"])

    def _say_in_whole(self, data: Any, text: str) -> None:
        data["output"]["message"]["content"].append({"text": text})
        data["stopReason"] = "end_turn"

    def _read_event(self, event: StreamEvent) -> Passing:
        """At `invoke`, an event has no name of its own, and is in a field of that name."""
        if event.name is None and (names := _EVENTS & event.data.keys()):
            (name,), self._nests = names, True
            beside = {key: value for key, value in event.data.items() if key != name}
            event = _NestedEvent(name, event.data[name], event.raw, beside)
        for item in self._pass(event):
            yield item if isinstance(item, RequestedCall) else self._as_sent(item)

    def _as_sent(self, event: StreamEvent) -> StreamEvent:
        if not self._nests or event.name is None:
            return event
        beside = event.beside if isinstance(event, _NestedEvent) else None
        return StreamEvent(None, {event.name: event.data} | (beside or {}), event.raw)

    def _pass(self, event: StreamEvent) -> Passing:
        data, index = event.data, event.data.get(self.INDEX)
        if event.name == "contentBlockDelta":
            yield from self._renumbered(event, self._add(index, data["delta"]))
        elif event.name == "contentBlockStart":
            self._open[index] = StreamedBlock(data["start"], None if _is_call(data["start"]) else self._place())
            yield from self._renumbered(event, self._open[index])
        elif event.name == "contentBlockStop":
            if index in self._open:
                yield from self._renumbered(event, self._open[index])
                yield from self._close(index)
        elif "start" in data or "delta" in data:  # Some clients go by an event's fields, and not by its name.
            raise UnreadableBody("An event of the model's reply is not what its name says")
        elif event.name in ("messageStop", "metadata"):
            yield from self._close_all()
            if self._note_usage(data.get("usage")):
                event.raw = None
            yield from self._last(event)
        elif event.name != "messageStart" or not self.is_follow_up:
            yield event

    def _add(self, index: int, delta: Json) -> StreamedBlock:
        if index not in self._open and "toolUse" not in delta:  # A block of text has no event to start it.
            self._open[index] = StreamedBlock({}, self._place())
        block = self._open[index]
        if "toolUse" in delta:
            if "toolUse" not in block.start:
                raise UnreadableBody("A piece of a tool call belongs to no call")
            block.pieces["input"].append(delta["toolUse"].get("input") or "")
        for field, piece in (delta.get("reasoningContent") or {}).items():
            block.pieces[f"reasoning {field}"].append(piece)
        if text := delta.get("text"):
            block.pieces["text"].append(text)
            self.texts.append(text)
        return block

    def _assemble(self, block: StreamedBlock) -> Json:
        if use := block.start.get("toolUse"):
            text = block.joined("input")
            return {"toolUse": use | {"input": text if block.place is None else arguments_of(text) or {}}}
        reasoning = {field.partition(" ")[2]: block.joined(field) for field in block.pieces if " " in field}
        if reasoning:
            return {"reasoningContent": reasoning if "redactedContent" in reasoning else {"reasoningText": reasoning}}
        return {"text": block.joined("text")}

    def _block_events(self, block: Json) -> Iterator[StreamEvent]:
        at = {self.INDEX: self._place()}
        if use := block.get("toolUse"):
            start = {key: value for key, value in use.items() if key != "input"}
            yield StreamEvent("contentBlockStart", {**at, "start": {"toolUse": start}})
            block = {"toolUse": {"input": json.dumps(use["input"])}}
        yield StreamEvent("contentBlockDelta", {**at, "delta": block})
        yield StreamEvent("contentBlockStop", at)

    def _say_in_stream(self, text: str) -> Iterator[StreamEvent]:
        yield from map(self._as_sent, self._block_events({"text": text}))
        for event in self._ending:
            if event.name == "messageStop":
                event.data["stopReason"], event.raw = "end_turn", None
            yield self._as_sent(event)


class ConverseRequest(ModelRequest):
    REPLY = ConverseReply
    INSTRUCTIONS = ("system", "promptVariables")

    def _read_message(self, message: Json) -> ModelMessage:
        blocks = message.get("content") or []
        if message.get("role") == "assistant":
            return ModelMessage(True, text_of(blocks), list(filter(None, map(_call_in, blocks))))
        results = [
            SentResult(result.get("toolUseId"), result, "content", failed=result.get("status") == "error")
            for block in blocks
            if (result := block.get("toolResult"))
        ]
        return ModelMessage(
            text=text_of(blocks) if message.get("role") == "user" and not results else "", results=results
        )

    def _read_tools(self) -> Iterator[ToolSchema]:
        for tool in (decode(self.outline.toolConfig) or {}).get("tools") or ():
            if spec := tool.get("toolSpec"):
                yield ToolSchema(spec["name"], spec.get("description"), spec.get("inputSchema", {}).get("json"))

    def _forces_a_call(self) -> bool:
        choice = (decode(self.outline.toolConfig) or {}).get("toolChoice") or {}
        return "tool" in choice or "any" in choice

    def _told(self, round: Round) -> list[Json]:
        said = [block for block in round.parts if block != {"text": ""}]
        return [{"role": "assistant", "content": said}, {"role": "user", "content": list(map(_result, round.calls))}]

    def _put_back(self, history: list[Json], index: int, round: Round) -> None:
        put_in_order(history[index]["content"], round, _is_call)
        history[index + 1]["content"][:0] = map(_result, round.refused)
