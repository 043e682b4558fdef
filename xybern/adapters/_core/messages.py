"""This finds the person's request among chat messages, which every framework shapes a little differently."""

from collections.abc import Mapping
from typing import Any


def last_request(messages: Any) -> str | None:
    """This gives the text of the last message from the user, given text, one message, or a list of messages."""
    for message in reversed(messages if isinstance(messages, list) else [messages]):
        if isinstance(message, str):
            return message
        if isinstance(message, tuple) and len(message) == 2:
            message = {"role": message[0], "content": message[1]}
        role = field_of(message, "role") or field_of(message, "type")
        if getattr(role, "value", role) in ("user", "human"):
            return text_of(field_of(message, "content"))
    return None


def text_of(content: Any) -> str | None:
    """The content is text, or a list of parts of which some are text."""
    parts = content if isinstance(content, list | tuple) else [content]
    texts = [part if isinstance(part, str) else field_of(part, "text") for part in parts]
    return "\n".join(text for text in texts if isinstance(text, str)) or None


def field_of(thing: Any, name: str) -> Any:
    return thing.get(name) if isinstance(thing, Mapping) else getattr(thing, name, None)
