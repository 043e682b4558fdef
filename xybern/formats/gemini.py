"""Google's generateContent, in the Gemini API and Vertex AI. Its fields may be spelled in either of two ways."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec.json import decode
from msgspec.structs import replace

from xybern.formats.framing import DONE, StreamEvent
from xybern.formats.reply import ModelReply, Passing, refusals
from xybern.formats.request import ModelRequest
from xybern.formats.values import (
    Json,
    ModelMessage,
    RequestedCall,
    Round,
    SentResult,
    ToolSchema,
    UnreadableBody,
    arguments_of,
)

_SIGNATURE = "thoughtSignature"
_STEP = re.compile(r"\.([^.\[]+)|\[(\d+)\]|\['([^']*)'\]")


def _function_call(part: Json) -> Json | None:
    one, other = part.get("functionCall"), part.get("function_call")
    if one is not None and other is not None:
        raise UnreadableBody("A part of the model's reply holds two calls")
    call: Json | None = other if one is None else one
    return call


def _call_in(part: Json) -> RequestedCall | None:
    if (call := _function_call(part)) is None:
        return None
    return RequestedCall(call.get("id"), call["name"], arguments_of(call.get("args")), part)


def _result(call: RequestedCall) -> Json:
    id = {"id": call.id} if call.id else {}
    return {"functionResponse": {**id, "name": call.name, "response": {"error": call.refusal}}}


def _text(parts: list[Json]) -> str:
    return "".join(part.get("text") or "" for part in parts if not part.get("thought"))


class _PartialCall:
    """Vertex AI can stream a call's arguments, as values at JSON paths."""

    def __init__(self) -> None:
        self._part: Json = {}
        self._call: Json = {}
        self._values: defaultdict[str, list[Any]] = defaultdict(list)

    def add(self, part: Json, call: Json) -> None:
        self._part |= {key: value for key, value in part.items() if value is not call}
        self._call |= {key: call[key] for key in ("id", "name", "args") if call.get(key)}
        for piece in call.get("partialArgs") or ():
            values = self._values[piece["jsonPath"]]
            values += [piece[key] for key in ("stringValue", "numberValue", "boolValue") if key in piece]

    def whole(self) -> Json:
        arguments = self._call.setdefault("args", {})
        for path, values in self._values.items():
            steps = [int(index) if index else name or quoted for name, index, quoted in _STEP.findall(path)]
            value = "".join(values) if len(values) > 1 else next(iter(values), None)
            holder: Any = arguments
            for step, following in zip(steps, [*steps[1:], None], strict=True):
                fresh = value if following is None else [] if isinstance(following, int) else {}
                if isinstance(holder, list) and step == len(holder):
                    holder.append(fresh)
                holder = holder[step] if isinstance(holder, list) else holder.setdefault(step, fresh)
        return self._part | {"functionCall": self._call}


class _Candidate:
    def __init__(self) -> None:
        self.partial: _PartialCall | None = None
        self.asked: list[RequestedCall] = []
        self.signature: str | None = None  # A refused call had this, and the next allowed one needs it.


class GeminiReply(ModelReply):
    TOKENS = ("promptTokenCount", "candidatesTokenCount", "thoughtsTokenCount", "toolUsePromptTokenCount")

    def _begin(self) -> None:
        self._candidates: defaultdict[int, _Candidate] = defaultdict(_Candidate)

    def _read_whole(self, data: Any) -> Iterator[RequestedCall]:
        """Without `alt=sse`, a stream is one JSON list of chunks."""
        for chunk in data if isinstance(data, list) else [data]:
            yield from self._filter(chunk)

    def _say_in_whole(self, data: Any, text: str) -> None:
        chunks = data if isinstance(data, list) else [data]
        _say(next(chunk for chunk in reversed(chunks) if chunk.get("candidates"))["candidates"][0], text)

    def _read_event(self, event: StreamEvent) -> Passing:
        if event.data is DONE:
            yield from self._last(event)
            return
        candidates = event.data.get("candidates") or []
        if any(_function_call(part) is not None for each in candidates for part in _parts(each)) or self.is_follow_up:
            event.raw = None
        yield from self._filter(event.data)
        if not any(candidate.get("finishReason") for candidate in candidates):
            if event.raw or not candidates or any(map(_parts, candidates)):
                yield event
        elif self._all_refused:
            if parts := _parts(candidates[0]):
                yield StreamEvent(None, {"candidates": [{"content": {"role": "model", "parts": list(parts)}}]})
                parts.clear()
            yield from self._last(event)
        else:
            self.is_over = True
            for candidate in candidates:
                if event.raw is None and not _parts(candidate):  # The SDK forgets a turn that has an empty chunk.
                    _say(candidate, "")
                elif self.alternatives and self.round.refused:
                    event.raw = None
            yield event

    def _end_stream(self) -> Passing:
        if not self._ending and self._all_refused:
            self._ending.append(StreamEvent(None, {"candidates": [{"finishReason": "STOP"}]}))
        yield from ()

    def _say_in_stream(self, text: str) -> Iterator[StreamEvent]:
        last = next((event for event in self._ending if event.data is not DONE), None)
        last = last or StreamEvent(None, {"candidates": [{"finishReason": "STOP"}]})
        _say(last.data["candidates"][0], text)
        yield StreamEvent(None, last.data)
        yield from (event for event in self._ending if event.data is DONE)

    def _filter(self, chunk: Json) -> Iterator[RequestedCall]:
        self._note_usage(chunk.get("usageMetadata"))
        candidates = chunk.get("candidates") or ()
        self.alternatives |= len(candidates) > 1 or any(candidate.get("index") for candidate in candidates)
        for position, candidate in enumerate(candidates):
            index = candidate.get("index", position)
            state, parts, kept = self._candidates[index], _parts(candidate), []
            for part in filter(None, (self._assemble(state, part) for part in parts)):
                self.round.parts.append(part)
                if (call := _call_in(part)) is None:
                    kept.append(part)
                    continue
                state.asked.append(call)
                if not (yield from self._ask(call)):
                    state.signature = state.signature or part.get(_SIGNATURE)
                else:
                    kept.append({_SIGNATURE: state.signature} | part if state.signature else part)
                    state.signature = None
            parts[:] = kept
            ends_empty = candidate.get("finishReason") and state.asked and all(call.refusal for call in state.asked)
            if self.alternatives and ends_empty:
                _say(candidate, refusals(state.asked))
            if index == 0:
                self.texts.append(_text(_parts(candidate)))

    @staticmethod
    def _assemble(state: _Candidate, part: Json) -> Json | None:
        call = _function_call(part)
        if call is None or not (state.partial or call.keys() - {"id", "name", "args"}):
            return part
        state.partial = partial = state.partial or _PartialCall()
        partial.add(part, call)
        if call.get("willContinue"):
            return None
        state.partial = None
        if call.keys() & {"partial_args", "will_continue"}:
            raise UnreadableBody("A call comes in pieces that are not spelled as the provider spells them")
        return partial.whole()


def _parts(candidate: Json) -> list[Json]:
    return (candidate.get("content") or {}).get("parts") or []


def _say(candidate: Json, text: str) -> None:
    candidate["content"] = {"role": "model", "parts": [*_parts(candidate), {"text": text}]}


def _either(holder: Json, camel: str) -> Any:
    return holder.get(camel) or holder.get(re.sub("[A-Z]", lambda upper: "_" + upper[0].lower(), camel))


class GeminiRequest(ModelRequest):
    REPLY = GeminiReply
    HISTORY = "contents"
    INSTRUCTIONS = ("systemInstruction", "system_instruction")

    def _listed(self, history: Any) -> list[Any]:
        return [history] if isinstance(history, dict) else history or []

    def _read_message(self, message: Json) -> ModelMessage:
        parts = message.get("parts") or []
        parts = [parts] if isinstance(parts, dict) else parts
        if message.get("role") == "model":
            return ModelMessage(True, _text(parts), list(filter(None, map(_call_in, parts))))
        results = [
            SentResult(
                result.get("id"), result, "response", result.get("name"), "error" in (result.get("response") or ())
            )
            for part in parts
            if (result := part.get("functionResponse") or part.get("function_response"))
        ]
        return ModelMessage(text="" if results else _text(parts), results=results)

    def _read_tools(self) -> Iterator[ToolSchema]:
        tools = decode(self.outline.tools) or []
        for tool in [tools] if isinstance(tools, dict) else tools:
            for function in _either(tool, "functionDeclarations") or ():
                schema = _either(function, "parametersJsonSchema") or function.get("parameters")
                yield ToolSchema(function["name"], function.get("description"), schema)

    def _forces_a_call(self) -> bool:
        config = decode(self.outline.toolConfig) or decode(self.outline.tool_config) or {}
        return str((_either(config, "functionCallingConfig") or {}).get("mode")).upper() == "ANY"

    def _told(self, round: Round) -> list[Json]:
        said = [part for part in round.parts if part != {"text": ""}]
        return [{"role": "model", "parts": said}, {"role": "user", "parts": list(map(_result, round.calls))}]

    def _repeats(self, call: RequestedCall, sent: RequestedCall) -> bool:
        """A client may make up an id for a call that had none."""
        return call.is_same(sent if call.id else replace(sent, id=None))

    def _put_back(self, history: list[Json], index: int, round: Round) -> None:
        """Results are matched to calls by their order, and only the first call carries the signature."""
        answer = next((later for later in history[index + 1 :] if later.get("role") != "model"), None)
        if answer is not None and self._read_message(answer).results:
            unsigned = [{key: value for key, value in call.item.items() if key != _SIGNATURE} for call in round.refused]
            history[history.index(answer, index) - 1]["parts"] += unsigned
            answer["parts"] += map(_result, round.refused)
