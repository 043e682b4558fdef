"""Anthropic's Messages, also as Bedrock and Vertex AI serve them."""

import json
from collections.abc import Iterator
from typing import Any

from msgspec.json import decode

from xybern.formats.blocks import BlockReply, StreamedBlock
from xybern.formats.framing import DONE, StreamEvent, typed_event
from xybern.formats.reply import Passing, in_pieces
from xybern.formats.request import ModelRequest, Outline, put_in_order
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


def _call_in(block: Json) -> RequestedCall | None:
    """The provider itself runs `server_tool_use` and `mcp_tool_use`, before the reply is sent."""
    if block.get("type") != "tool_use":
        return None
    call = RequestedCall(block.get("id"), block["name"], arguments_of(block.get("input")), block)
    block["input"] = call.arguments or {}
    return call


def _result(call: RequestedCall) -> Json:
    return {"type": "tool_result", "tool_use_id": call.id, "content": call.refusal, "is_error": True}


class AnthropicReply(BlockReply):
    TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
    INDEX = "index"
    _call_in = staticmethod(_call_in)

    def _read_whole(self, data: Any) -> Iterator[RequestedCall]:
        if data.get("type", "message") not in ("message", "error"):
            raise UnreadableBody("A whole reply holds a piece of a stream")
        self._note_usage(data.get("usage"))
        self.round.id = self.round.shown_id = data.get("id")
        yield from self._filter(data.get("content") or [])

    def _say_in_whole(self, data: Any, text: str) -> None:
        data["content"].append({"type": "text", "text": text})
        data["stop_reason"] = "end_turn"

    def _read_event(self, event: StreamEvent) -> Passing:
        data = event.data
        kind = "message_stop" if data is DONE else data.get("type", event.name)
        index = -1 if data is DONE else data.get("index")
        if kind == "content_block_delta":
            block = self._open[index]
            for field in ("text", "thinking", "signature", "partial_json"):
                if piece := data["delta"].get(field):
                    block.pieces[field].append(piece)
            self.texts.append(data["delta"].get("text") or "")
            yield from self._renumbered(event, block)
        elif kind == "content_block_start":
            start = data["content_block"]
            block = StreamedBlock(start, None if start.get("type") == "tool_use" else self._place())
            self._open[index] = block
            yield from self._renumbered(event, block)
        elif kind == "content_block_stop" and index in self._open:
            yield from self._renumbered(event, self._open[index])
            if not data.get("incomplete"):
                yield from self._close(index)
            elif self._open.pop(index).place is not None:  # The client drops it, and the next block takes its index.
                self._shown -= 1
        elif kind == "message_start":
            yield from self._start(event)
        elif kind == "message_delta":
            yield from self._close_all()
            if self._note_usage(data.get("usage")):
                event.raw = None
            yield from self._last(event)
        elif kind == "message_stop":
            yield from self._close_all()
            yield from self._last(event)
        elif kind != "content_block_stop":
            yield event

    def _start(self, event: StreamEvent) -> Passing:
        """A call that the provider's code execution makes comes whole, in the first event."""
        message = event.data["message"]
        self._note_usage(message.get("usage"))
        self.round.id = message.get("id")
        self.round.shown_id = self.rounds[0].id
        blocks = message.get("content") or []
        if blocks:
            event.raw = None
            yield from self._filter(blocks)
        if self.is_follow_up:
            for block in blocks:
                yield from self._block_events(block)
        else:
            self._shown += len(blocks)
            yield event

    def _assemble(self, block: StreamedBlock) -> Json:
        whole = dict(block.start)
        for field in block.pieces:
            if field != "partial_json":
                whole[field] = (whole.get(field) or "") + block.joined(field)
            else:
                text = block.joined(field)
                whole["input"] = text if block.place is None else arguments_of(text) or {}
        return whole

    def _block_events(self, block: Json) -> Iterator[StreamEvent]:
        index = self._place()
        deltas: list[Json] = []
        if block["type"] == "tool_use":
            pieces = in_pieces(json.dumps(block["input"]))
            deltas += ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)
            block = block | {"input": {}}
        elif block["type"] == "text":
            deltas.append({"type": "text_delta", "text": block["text"]})
            block = block | {"text": ""}
        yield typed_event("content_block_start", index=index, content_block=block)
        for delta in deltas:
            yield typed_event("content_block_delta", index=index, delta=delta)
        yield typed_event("content_block_stop", index=index)

    def _say_in_stream(self, text: str) -> Iterator[StreamEvent]:
        yield from self._block_events({"type": "text", "text": text})
        for event in self._ending:
            if event.data is not DONE and "delta" in event.data:
                event.data["delta"]["stop_reason"], event.raw = "end_turn", None
            yield event


class AnthropicRequest(ModelRequest):
    REPLY = AnthropicReply

    def __init__(self, body: bytes, outline: Outline, model: str | None = None) -> None:
        super().__init__(body, outline, model)
        self.follows = (outline.thread or {}).get("previous_message_id")

    def add_refusals(self, round: Round) -> None:
        if self.outline.thread:  # The provider has stored all that came before, and goes on from it only once.
            self.data["messages"] = []
            self._go_on_from(round)
        else:
            super().add_refusals(round)

    def _go_on_from(self, round: Round) -> None:
        self.data["thread"] = {"type": "continue", "previous_message_id": round.id}
        for field in ("system", "tools"):  # A thread takes these only when it is created.
            self.data.pop(field, None)
        if results := list(map(_result, round.refused)):
            messages = self.data["messages"]
            if messages and messages[0].get("role") == "user" and isinstance(messages[0].get("content"), list):
                messages[0]["content"][:0] = results
            else:
                messages.insert(0, {"role": "user", "content": results})

    def _read_message(self, message: Json) -> ModelMessage:
        content = message.get("content")
        blocks = content if isinstance(content, list) else []
        if message.get("role") == "assistant":
            return ModelMessage(True, text_of(content), list(filter(None, map(_call_in, blocks))))
        results = [
            SentResult(block.get("tool_use_id"), block, "content", failed=bool(block.get("is_error")))
            for block in blocks
            if block.get("type") == "tool_result"
        ]
        # The program writes any text that stands beside results.
        return ModelMessage(
            text=text_of(content) if message.get("role") == "user" and not results else "", results=results
        )

    def _read_tools(self) -> Iterator[ToolSchema]:
        for tool in decode(self.outline.tools) or ():
            if "name" in tool:
                yield ToolSchema(tool["name"], tool.get("description"), tool.get("input_schema"))

    def _forces_a_call(self) -> bool:
        return (self.outline.tool_choice or {}).get("type") in ("tool", "any")

    def _told(self, round: Round) -> list[Json]:
        said = [block for block in round.parts if block.get("type") != "text" or block.get("text")]
        return [{"role": "assistant", "content": said}, {"role": "user", "content": list(map(_result, round.calls))}]

    def _put_back(self, history: list[Json], index: int, round: Round) -> None:
        if isinstance(results := history[index + 1].get("content"), list):
            put_in_order(history[index]["content"], round, lambda block: block.get("type") == "tool_use")
            results[:0] = map(_result, round.refused)
