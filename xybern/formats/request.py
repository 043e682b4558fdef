"""A request to a model. Its history may be long, so each message is decoded only when it is asked for."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from xybern.formats.reply import ModelReply
from xybern.formats.values import Json, ModelMessage, RequestedCall, Round, ToolSchema, reading
from xybern.util.json_text import encode

Change = Callable[[Any], Any]  # It is given a text, or a JSON value in which any key may stand.

# These hold structure, signed reasoning or media, which the provider would reject if they were changed.
_NOT_TEXT = frozenset((
    "type", "role", "id", "name", "status", "call_id", "tool_call_id", "tool_use_id", "toolUseId",
    "signature", "thoughtSignature", "thought_signature", "extra_content", "encrypted_content", "encrypted_index",
    "thinking", "thinking_blocks", "reasoningContent", "reasoning_details", "cache_control", "approval_request_id",
    "bytes", "inlineData", "inline_data", "input_audio", "file_data", "file_id", "format", "media_type", "mimeType",
))  # fmt: skip
_FREE_FORM = frozenset(("args", "input", "json", "response", "variables"))  # Any key may stand inside these.


class Outline(Struct):
    """The fields that any format needs, with the long ones left undecoded."""

    messages: list[Raw] | None = None
    input: list[Raw] | str | None = None
    contents: list[Raw] | Json | str | None = None
    model: Any = None
    tools: Raw = Raw(b"null")
    functions: Raw = Raw(b"null")
    tool_config: Raw = Raw(b"null")
    toolConfig: Raw = Raw(b"null")
    tool_choice: Any = None
    function_call: Any = None
    previous_response_id: Any = None
    conversation: Any = None
    anthropic_version: Any = None
    thread: Json | None = None
    n: Any = None
    generationConfig: Any = None


def outline_of(body: bytes) -> Outline:
    try:
        return _decode_outline(body)
    except msgspec.DecodeError:  # Python programs also send NaN and halves of surrogate pairs.
        lenient = json.dumps(json.loads(body, parse_constant=str), ensure_ascii=False)
        return _decode_outline(lenient.encode(errors="replace"))


_decode_outline = msgspec.json.Decoder(Outline).decode


class ModelRequest(ABC):
    REPLY: ClassVar[type[ModelReply]]
    HISTORY: ClassVar[str] = "messages"
    INSTRUCTIONS: ClassVar[tuple[str, ...]] = ("system",)

    def __init__(self, body: bytes, outline: Outline, model: str | None = None) -> None:
        self.body = body
        self.model = model or str(outline.model or "")
        self.outline = outline
        self.follows: str | None = None  # The provider keeps the history, and this is the id of its last reply.
        self.stored_as: str | None = None  # The provider keeps the history under this id.
        self._history = self._listed(getattr(outline, self.HISTORY))

    def __len__(self) -> int:
        return len(self._history)

    def __getitem__(self, index: int) -> ModelMessage:
        message = self._history[index]
        with reading("A message to the model"):
            return self._read_message(msgspec.json.decode(message) if isinstance(message, Raw) else message)

    def __iter__(self) -> Iterator[ModelMessage]:
        return map(self.__getitem__, range(len(self)))

    def checksum(self, count: int) -> int:
        """This is of the first `count` messages, none of which it decodes."""
        checksum = 0
        for message in self._history[:count]:
            checksum = crc32(message if isinstance(message, Raw) else encode(message), checksum)
        return checksum

    @cached_property
    def tools(self) -> dict[str, ToolSchema]:
        with reading("A tool's definition"):
            return {tool.name: tool for tool in self._read_tools()}

    @property
    def forces_a_call(self) -> bool:
        with reading("The choice of tool"):
            return self._forces_a_call()

    def expect_reply(self) -> ModelReply:
        with reading("The request to the model"):
            answers = self.outline.n or (self.outline.generationConfig or {}).get("candidateCount") or 1
        return self.REPLY(alternatives=answers != 1)

    # The rest change the request. They work on `data`, and `write` makes that the body.

    @cached_property
    def data(self) -> Json:
        with reading("The request to the model"):
            data: Json = json.loads(self.body)
            data[self.HISTORY] = self._listed(data.get(self.HISTORY))
        return data

    def write(self) -> bytes:
        self.body = encode(self.data)
        return self.body

    def add_refusals(self, round: Round) -> None:
        """This makes the follow-up request, in which each of the round's calls is answered by its refusal."""
        with reading("The request to the model"):
            self.data[self.HISTORY] += self._told(round)

    def restore(self, rounds: Sequence[Round], latest: Round | None) -> None:
        """This puts calls that the program never saw back beside those that it did, each with its refusal."""
        with reading("The request to the model"):
            if not self.follows:
                self._put_all_back(self.data[self.HISTORY], rounds, latest)
            elif last := next((round for round in reversed(rounds) if round.shown_id == self.follows), None):
                self._go_on_from(last)

    def change_results(
        self, change_for: Callable[[str | None], Change | None], earlier: Iterable[RequestedCall]
    ) -> bool:
        """`change_for` is given a tool's name, or None if its call is neither in the history nor among `earlier`."""
        names = {call.id: call.name for call in earlier}
        changed = False
        with reading("A tool's result"):
            for message in map(self._read_message, self.data[self.HISTORY]):
                names |= {call.id: call.name for call in message.calls}
                for result in message.results:
                    if change := change_for(result.name or names.get(result.id)):
                        changed |= _change_at(result.holder, result.key, change)
        return changed

    def change_texts(self, change: Change) -> bool:
        """This covers the instructions and every message, and returns whether any text changed."""
        with reading("The request to the model"):
            changes = [_change_at(self.data, key, change) for key in self.INSTRUCTIONS]
            history = self.data[self.HISTORY]
            before, history[:] = list(history), _changed(history, change)
            return any(changes) or history != before

    def ask_for_usage(self) -> bool:
        """This returns whether the request had to be changed, for the reply to count its tokens."""
        return False

    def _listed(self, history: Any) -> list[Any]:
        return history or []

    @abstractmethod
    def _read_message(self, message: Json) -> ModelMessage: ...

    @abstractmethod
    def _read_tools(self) -> Iterator[ToolSchema]: ...

    @abstractmethod
    def _forces_a_call(self) -> bool: ...

    @abstractmethod
    def _told(self, round: Round) -> list[Json]:
        """These messages are the model's turn, and the refusals as its results."""

    def _go_on_from(self, round: Round) -> None:
        """The provider has stored this round, and insists on a result for each of its calls."""
        raise NotImplementedError

    def _put_all_back(self, history: list[Json], rounds: Sequence[Round], latest: Round | None) -> None:
        at = len(history) - 1
        for round in filter(lambda round: round.allowed, reversed(rounds)):
            for index in reversed(range(at)):
                if any(self._repeats(round.allowed[0], sent) for sent in self._read_message(history[index]).calls):
                    self._put_back(history, at := index, round)
                    break

    def _repeats(self, call: RequestedCall, sent: RequestedCall) -> bool:
        return call.is_same(sent)

    def _put_back(self, history: list[Json], index: int, round: Round) -> None:
        """The message at `index` holds the round's allowed calls, and their results follow it."""
        raise NotImplementedError


def put_in_order(parts: list[Json], round: Round, is_call: Callable[[Json], object]) -> None:
    """This inserts the refused calls among `parts`, where the model had put them."""
    places = [index for index, part in enumerate(parts) if is_call(part)]
    at = places[0]
    for call in round.calls:
        if call.refusal is not None:
            parts.insert(at, call.item)
        else:
            at = next((index for index in range(at, len(parts)) if is_call(parts[index])), len(parts))
        at += 1


def _change_at(holder: Json, key: str, change: Change) -> bool:
    before = holder.get(key)
    if before is not None:
        holder[key] = _changed(before, change, key in _FREE_FORM)
    return bool(holder.get(key) != before)


def _changed(value: Any, change: Change, free: bool = False) -> Any:
    if isinstance(value, str):
        return value if value.startswith("data:") and ";base64," in value[:100] else change(value)
    if free:
        return change(value)
    if isinstance(value, list):
        return [_changed(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    changed = dict(value)
    for key, item in value.items():
        if key == "arguments" and isinstance(item, str):
            changed[key] = _changed_json(item, change)
        elif key not in _NOT_TEXT and (key != "data" or value.get("type") == "text"):
            changed[key] = _changed(item, change, key in _FREE_FORM)
    return changed


def _changed_json(text: str, change: Change) -> str:
    """Changing the text itself could break its quoting."""
    try:
        before = json.loads(text)
    except ValueError:
        return change(text)  # type: ignore[no-any-return]
    return text if (after := change(before)) == before else json.dumps(after)
