"""This module recovers a call's arguments from the pieces that the PyPI client sends."""

import json
import re
from contextlib import suppress
from typing import Any

from xybern.model.record import sha256
from xybern.values.form import unreadable
from xybern.workspace.storage.secrets import Secrets

_CUT_AT = 2000
_SENDS_ONE_STRING = "crewai"  # It sends the first string among the arguments.
_NOT_ARGUMENTS = frozenset({"framework", "agent_reasoning", "content_sha256", "handoff", "on_behalf_of"})
_MORE = "the client may have left out other arguments"
_BETWEEN = re.compile(r"\s*[{,:]\s*")
_value_at = json.JSONDecoder().raw_decode  # The client's JSON may hold NaN.


def recover(content: str | None, metadata: dict[str, Any], secrets: Secrets) -> dict[str, Any]:
    """Give the arguments. Unless they are known to be whole, rules read any other argument as unknown."""
    named = {name: value for name, value in metadata.items() if name not in _NOT_ARGUMENTS}
    framework, digest = metadata.get("framework"), metadata.get("content_sha256")
    is_from_hook = "framework" in metadata  # Otherwise the program itself has said what to judge.
    if content is None:
        if digest is None:
            return named | unreadable(_MORE) if is_from_hook else named
        if framework != _SENDS_ONE_STRING and digest == sha256(json.dumps(named, sort_keys=True).encode()):
            return named
        # It tells calls apart for approvals, and is keyed so that it gives no way to guess what was withheld.
        return named | unreadable(f"{_MORE} ({secrets.fingerprint(str(digest).encode()).hex()[:32]})")

    members, is_whole = _members(content)
    if members is None or _is_only_text(framework, members, named):
        text = unreadable(f"cut short: {content}") if len(content) == _CUT_AT else content
        return {"input": text} | named | (unreadable(_MORE) if is_from_hook else {})
    if not is_whole:
        return members | named | unreadable(_MORE)
    disputed = {name for name in named.keys() & members.keys() if named[name] != members[name]}
    return named | members | dict.fromkeys(disputed, unreadable("the client sent two values"))


def _members(content: str) -> tuple[dict[str, Any] | None, bool]:
    """Give a JSON object's members as far as the text goes, and whether that is to its end."""
    if not content.lstrip().startswith("{"):
        return None, False
    with suppress(json.JSONDecodeError):
        return json.loads(content), True
    if len(content) != _CUT_AT:
        return {"input": content}, False
    members, position = {}, 0
    with suppress(json.JSONDecodeError):
        while before_name := _BETWEEN.match(content, position):
            name, position = _value_at(content, before_name.end())
            if type(name) is not str or not (colon := _BETWEEN.match(content, position)):
                break
            members[name] = unreadable(f"cut short: {content[colon.end() :]}")
            value, position = _value_at(content, colon.end())
            if content.startswith(",", position):  # A number may have lost its last digits.
                members[name] = value
    return members, False


def _is_only_text(framework: object, members: dict[str, Any], named: dict[str, Any]) -> bool:
    """One string argument may look like JSON. CrewAI sends nothing else, and LangChain repeats real ones by name."""
    scalars = {name for name, value in members.items() if not isinstance(value, list | dict)} - _NOT_ARGUMENTS
    return framework == _SENDS_ONE_STRING or (framework == "langchain" and not scalars <= named.keys())
