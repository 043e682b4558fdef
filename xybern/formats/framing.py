"""The two ways in which a stream is cut into events."""

import json
import re
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterator
from typing import Any
from zlib import crc32

from msgspec import Struct

from xybern.formats.values import MAX_BODY, UnreadableBody
from xybern.util.json_text import encode

DONE = "[DONE]"
TOO_LARGE = f"The model's reply is over the limit of {MAX_BODY >> 20} MiB"

_LINE_END = re.compile(rb"\r\n|\r|\n")
_BOM = b"\xef\xbb\xbf"
_PRELUDE = struct.Struct(">III")
_HEADER_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # The other types state their own length.


class StreamEvent(Struct):
    name: str | None
    data: Any  # This is its JSON, or DONE. A comment or a transport's error has None.
    raw: bytes | None = None  # An event that is passed on unchanged keeps the bytes that it came as.


def typed_event(kind: str, **fields: Any) -> StreamEvent:
    return StreamEvent(kind, {"type": kind, **fields})


class ServerSentEvents:
    def __init__(self) -> None:
        self._line = bytearray()
        self._raw = bytearray()
        self._data: list[bytes] = []
        self._name: str | None = None
        self._after_return = False

    def feed(self, chunk: bytes) -> Iterator[StreamEvent]:
        start = 0
        if self._after_return and chunk.startswith(b"\n"):  # The last chunk ended in the middle of a CRLF.
            start = 1
            if self._raw:
                self._raw += b"\n"
            else:
                yield StreamEvent(None, None, b"\n")
        self._after_return = chunk.endswith(b"\r")
        for end in _LINE_END.finditer(chunk, start):
            line = bytes(self._line) + chunk[start : end.start()]
            self._line.clear()
            self._raw += line + end[0]
            start = end.end()
            if line:
                self._read(line)
            else:
                yield self._event()
        self._line += chunk[start:]
        if len(self._raw) + len(self._line) > MAX_BODY:
            raise UnreadableBody(TOO_LARGE)

    def end(self) -> Iterator[StreamEvent]:
        """Some clients act on a last event that has no blank line after it."""
        if self._line or self._raw:
            self._after_return = False
            yield from self.feed(b"\n\n" if self._line or self._raw.endswith(b"\r") else b"\n")

    def write(self, event: StreamEvent) -> bytes:
        name = b"event: %s\n" % event.name.encode() if event.name else b""
        return b"%sdata: %s\n\n" % (name, DONE.encode() if event.data is DONE else encode(event.data))

    def _read(self, line: bytes) -> None:
        field, _, value = line.removeprefix(_BOM).partition(b":")
        if field == b"data":
            self._data.append(value.removeprefix(b" "))
        elif field == b"event":
            self._name = value.strip().decode()
        elif field not in (b"", b"id", b"retry"):
            self._data.append(line)  # Some clients read a line of bare JSON as an event.

    def _event(self) -> StreamEvent:
        name, text, raw = self._name, b"\n".join(self._data).strip(), bytes(self._raw)
        self._name, self._data, self._raw = None, [], bytearray()
        if text == DONE.encode():
            return StreamEvent(name, DONE, raw)
        if not text or (name in ("error", "ping") and b"{" not in text):
            return StreamEvent(name, None, raw)
        return StreamEvent(name, json.loads(text.decode()), raw)


class AmazonEvents:
    """Bedrock's binary frames. A frame called `chunk` wraps an event in the model's own format."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._wraps = False

    def feed(self, chunk: bytes) -> Iterator[StreamEvent]:
        self._buffer += chunk
        while len(self._buffer) >= _PRELUDE.size:
            size, headers_size, checksum = _PRELUDE.unpack_from(self._buffer)
            if checksum != crc32(self._buffer[:8]) or not headers_size + 16 <= size <= MAX_BODY:
                raise UnreadableBody("A frame of the model's reply has a damaged length")
            if len(self._buffer) < size:
                return
            frame = bytes(self._buffer[:size])
            del self._buffer[:size]
            yield self._event(frame, _PRELUDE.size + headers_size)

    def end(self) -> Iterator[StreamEvent]:
        if self._buffer:
            raise UnreadableBody("The model's reply ends in the middle of a frame")
        yield from ()

    def write(self, event: StreamEvent) -> bytes:
        name, payload = event.name or "", encode(event.data)
        if self._wraps:
            name, payload = "chunk", encode({"bytes": b64encode(payload).decode()})
        fields = {b":event-type": name.encode(), b":content-type": b"application/json", b":message-type": b"event"}
        headers = b"".join(
            struct.pack(f">B{len(key)}sBH", len(key), key, 7, len(value)) + value for key, value in fields.items()
        )
        sizes = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
        frame = sizes + crc32(sizes).to_bytes(4) + headers + payload
        return frame + crc32(frame).to_bytes(4)

    def _event(self, frame: bytes, payload_at: int) -> StreamEvent:
        if crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
            raise UnreadableBody("A frame of the model's reply is damaged")
        headers = dict(_headers(frame[_PRELUDE.size : payload_at]))
        if headers.get(b":message-type") in (b"error", b"exception"):
            return StreamEvent(None, None, frame)
        name, data = headers[b":event-type"].decode(), json.loads(frame[payload_at:-4] or b"{}")
        if name == "chunk":
            self._wraps = True
            return StreamEvent(None, json.loads(b64decode(data["bytes"])), frame)
        return StreamEvent(name, data, frame)


def _headers(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    at = 0
    while at < len(block):
        name_end = at + 1 + block[at]
        name, size, at = block[at + 1 : name_end], _HEADER_SIZES.get(block[name_end]), name_end + 1
        if size is None:
            size, at = int.from_bytes(block[at : at + 2]), at + 2
        yield name, block[at : at + size]
        at += size
