"""This reads what an agent or a workflow is given, which may be text, a message, a part of one, or a list of those."""

from typing import Any

from xybern.adapters.toolkit.runs import text_of


def request_in(messages: Any) -> str | None:
    return text_of([message for message in _listed(messages) if getattr(message, "role", "user") == "user"][-1:])


def answers_an_approval(messages: Any) -> bool:
    parts = (part for message in _listed(messages) for part in getattr(message, "contents", [message]))
    return any(getattr(part, "type", None) == "function_approval_response" for part in parts)


def holds_results(messages: Any) -> bool:
    return any(getattr(message, "role", None) == "tool" for message in _listed(messages))


def _listed(messages: Any) -> list[Any]:
    return list(messages) if isinstance(messages, list | tuple) else [messages]
