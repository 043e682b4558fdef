"""This reads a conversation back from the messages that a framework has kept, so that it survives a resume."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from xybern.adapters._core.messages import field_of
from xybern.charter.conversation.store import PastMessage

# Some messages have no field that says so. These are our refusals, and frameworks' stock texts.
_DID_NOT_RUN = re.compile(
    r"[^\n]{1,200}? (?:was refused[:,]|is held until a person approves it)"
    r"|An error occurred while (?:running|parsing|invoking)|Tool execution was not approved"
)


class _CallsAsked:
    """It pairs each result with the call that asked for it."""

    def __init__(self) -> None:
        self._calls: dict[object, tuple[str, Any]] = {}

    def call(self, id: object, name: Any, arguments: Any) -> None:
        with suppress(TypeError, ValueError):
            arguments = json.loads(arguments)
        self._calls[id or name] = str(name), arguments

    def result(self, id: object, name: Any, content: Any, failed: bool = False) -> PastMessage:
        tool, arguments = self._calls.get(id or name, (name or "", None))
        failed = failed or (isinstance(content, str) and _DID_NOT_RUN.match(content) is not None)
        return PastMessage("tool", content, tool, arguments, failed)


def of_chat(messages: Any) -> Iterator[PastMessage]:
    """Read LangChain's and Agno's messages, and the items of OpenAI's two APIs."""
    reader = _CallsAsked()
    for message in messages if isinstance(messages, list | tuple) else ():
        if isinstance(message, tuple) and len(message) == 2:
            message = {"role": message[0], "content": message[1]}
        role, name = field_of(message, "role") or field_of(message, "type"), field_of(message, "name")
        for call in field_of(message, "tool_calls") or ():
            function = field_of(call, "function") or call
            reader.call(
                field_of(call, "id"),
                field_of(function, "name"),
                field_of(function, "args") or field_of(function, "arguments"),
            )
        if role == "function_call":
            reader.call(field_of(message, "call_id"), name, field_of(message, "arguments"))
        elif role == "function_call_output":
            yield reader.result(field_of(message, "call_id"), None, field_of(message, "output"))
        elif role == "tool":
            failed = field_of(message, "status") == "error" or bool(field_of(message, "tool_call_error"))
            yield reader.result(field_of(message, "tool_call_id"), name, field_of(message, "content"), failed)
        elif (
            role in ("user", "human") and not name and not field_of(field_of(message, "additional_kwargs"), "lc_source")
        ):
            yield from _said(field_of(message, "content"))  # An agent signs its own, and a summary names its source.


def of_pydantic_ai(messages: Iterable[Any]) -> Iterator[PastMessage]:
    reader = _CallsAsked()
    for message in messages:
        answers_tools = any(part.part_kind == "tool-return" for part in message.parts)
        for part in message.parts:
            if part.part_kind == "tool-call":
                reader.call(part.tool_call_id, part.tool_name, part.args)
            elif part.part_kind in ("tool-return", "retry-prompt") and part.tool_name:
                failed = part.part_kind == "retry-prompt" or getattr(part, "outcome", "success") != "success"
                yield reader.result(part.tool_call_id, part.tool_name, part.content, failed)
            elif part.part_kind == "user-prompt" and not answers_tools:  # A tool can add content in that role.
                yield from _said(part.content)


def of_strands(messages: Iterable[Mapping[str, Any]]) -> Iterator[PastMessage]:
    reader = _CallsAsked()
    for message in messages:
        for block in message["content"]:
            if use := block.get("toolUse"):
                reader.call(use["toolUseId"], use["name"], use["input"])
            elif result := block.get("toolResult"):
                yield reader.result(result["toolUseId"], None, result, result.get("status") == "error")
            elif message["role"] == "user":
                yield from _said([block])


def of_google_adk(events: Iterable[Any]) -> Iterator[PastMessage]:
    reader = _CallsAsked()
    for event in events:
        for part in (event.content and event.content.parts) or ():
            if call := part.function_call:
                reader.call(call.id, call.name, call.args)
            elif answer := part.function_response:
                response = answer.response or {}
                content = response["result"] if response.keys() == {"result"} else response
                yield reader.result(answer.id, answer.name, content, bool(response.get("error")))
            elif event.author == "user":
                yield from _said([part])


def of_autogen(messages: Iterable[Any]) -> Iterator[PastMessage]:
    """What other agents say reaches a model as a user's message too, under their own names."""
    reader = _CallsAsked()
    for message in messages:
        if message.type == "UserMessage" and message.source == "user":
            yield from _said(message.content)
        for part in message.content if isinstance(message.content, list) else ():
            if message.type == "AssistantMessage":
                reader.call(part.id, part.name, part.arguments)
            elif message.type == "FunctionExecutionResultMessage":
                yield reader.result(part.call_id, part.name, part.content, bool(part.is_error))


def of_semantic_kernel(messages: Iterable[Any]) -> Iterator[PastMessage]:
    reader = _CallsAsked()
    for message in messages:
        for item in message.items:
            if item.content_type == "function_call":
                reader.call(item.id, item.function_name, item.arguments)
            elif item.content_type == "function_result":
                yield reader.result(item.id, item.function_name, item.result)
            elif item.content_type == "text" and message.role.value == "user" and not message.name:
                yield from _said([item])


def _said(content: Any) -> Iterator[PastMessage]:
    """An attached file is not the person's words, even where it comes as text."""
    for part in content if isinstance(content, list | tuple) else [content]:
        is_text = isinstance(part, str) or field_of(part, "type") in (None, "text", "input_text")
        if is_text and isinstance(text := part if isinstance(part, str) else field_of(part, "text"), str):
            yield PastMessage("person", text)
