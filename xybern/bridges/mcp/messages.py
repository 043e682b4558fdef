"""This module reads a client's JSON-RPC strictly and a server's as a client would, and writes our own."""

import json
from contextlib import suppress
from typing import Any

from xybern.bridges import strict_json
from xybern.bridges.strict_json import Unreadable
from xybern.values.results import Filter, map_texts

Message = dict[str, Any]
Id = str | int

PARSE_ERROR, INVALID_REQUEST, INTERNAL_ERROR, HEADER_MISMATCH = -32700, -32600, -32603, -32020
META_PREFIX = "io.modelcontextprotocol/"

# Some servers match keys without case, and would act on a member that we had not read.
_MEMBERS = {key.casefold(): key for key in ("jsonrpc", "id", "method", "params", "name", "arguments", "taskId")}


def read_strictly(data: bytes) -> Message:
    message = strict_json.read(data)
    if not isinstance(message, dict):
        raise Unreadable("Batches are not accepted" if isinstance(message, list) else "The message is not an object")
    for key in (*message, *params_of(message)):
        if _MEMBERS.get(key.casefold(), key) != key:
            raise Unreadable(f"The key {key!r} must be spelt {_MEMBERS[key.casefold()]!r}")
    if not isinstance(message.get("method", ""), str):
        raise Unreadable("The method is not text")
    if is_call(message):
        params = params_of(message)
        if id_of(message) is None:
            raise Unreadable("A tools/call needs an id that is text or an integer")
        if not isinstance(params.get("name"), str) or not isinstance(params.get("arguments"), dict | None):
            raise Unreadable("A tools/call needs a name, and arguments that are an object")
    return message


def read_leniently(data: bytes) -> list[Message]:
    """Give the messages that a forgiving peer would find, or raise if it might find some that we cannot."""
    try:
        found = json.loads(data.decode(errors="replace").removeprefix("\ufeff"), strict=False)
    except json.JSONDecodeError:
        return []
    return [message for message in (found if isinstance(found, list) else [found]) if isinstance(message, dict)]


def first_in(data: bytes) -> Message:
    """Give the first message for routing, or an empty one. Refusing it is left to the channel or the server."""
    with suppress(ValueError, RecursionError, IndexError):
        return read_leniently(data)[0]
    return {}


def is_call(message: Message) -> bool:
    return str(message.get("method")).strip().casefold() == "tools/call"


def id_of(message: Message) -> Id | None:
    id = message.get("id")
    if type(id) is float and id.is_integer():
        return int(id)
    return id if type(id) in (str, int) else None


def request_id(message: Message) -> Id | None:
    return id_of(message) if "method" in message else None


def params_of(message: Message) -> Message:
    return member(message, "params")


def member(value: Message, key: str) -> Message:
    """Give an object inside another, or an empty one if it is missing or of the wrong kind."""
    found = value.get(key)
    return found if isinstance(found, dict) else {}


def error(id: Id | None, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": f"Xybern: {text}"}}


def refusal(id: Id | None, text: str) -> Message:
    """Make a tool's error, which clients show to the model. The older generation ignores `resultType`."""
    result = {"resultType": "complete", "isError": True, "content": [{"type": "text", "text": text}]}
    return {"jsonrpc": "2.0", "id": id, "result": result}


def progress(token: object, value: float, text: str) -> Message:
    params = {"progressToken": token, "progress": value, "message": text}
    return {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}


def reshape(value: Any, change: Filter) -> Any:
    """Apply `change` to what a model reads in a response, and not to tags, images or a server's own state."""
    if not isinstance(value, dict):
        return value
    changed = {}
    for key, part in value.items():
        if key in ("text", "structuredContent", "toolResult") or (key == "error" and isinstance(part, dict)):
            changed[key] = map_texts(part, change)
        elif key == "content" and isinstance(part, list):
            changed[key] = [reshape(block, change) for block in part]
        elif key in ("result", "resource"):
            changed[key] = reshape(part, change)
    return value if all(value[key] == part for key, part in changed.items()) else value | changed
