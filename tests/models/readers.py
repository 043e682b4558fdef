"""Driving a format's reader by hand."""

import json

from tests.models.provider import FORMATS
from xybern.formats import RequestedCall, UnreadableBody, read_request


def request_in(name, **fields):
    body = {"model": "m", "messages": [], "input": [], "contents": []} | fields
    return read_request("POST", FORMATS[name].path, json.dumps(body).encode())


def passed_on(name, chunks, **fields):
    """What a program gets of a reply in which `launch` is refused, and the calls that were asked about."""
    reply, passed, asked = request_in(name, **fields).expect_reply(), b"", []
    try:
        for chunk in [*chunks, None]:
            for item in reply.end() if chunk is None else reply.feed(chunk):
                if isinstance(item, RequestedCall):
                    asked.append((item.name, item.arguments))
                    item.refusal = None if item.name == "look" and item.arguments is not None else "No."
                else:
                    passed += item
        return passed + (reply.give_up() if reply.is_stuck else b""), asked
    except UnreadableBody:
        return passed, None


def body_of(name, turn, streams, ending=b"\n"):
    reply = FORMATS[name].whole(turn)
    if not streams:
        return json.dumps(reply, ensure_ascii=False).encode()
    body = b"".join(FORMATS[name].events(reply, {}))
    return body if name == "converse" else body.replace(b"\n", ending)
