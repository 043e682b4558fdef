"""This module serves one client on stdin and stdout."""

import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Protocol

from xybern.bridges.mcp import messages
from xybern.bridges.mcp.catalog import Catalog
from xybern.bridges.mcp.channel import Channel, Proxy
from xybern.bridges.mcp.messages import Message
from xybern.bridges.strict_json import MAX_MESSAGE, TOO_LARGE
from xybern.util.json_text import encode


class StdioUpstream(Protocol):
    """This is the server behind a client on stdio."""

    def send(self, data: bytes) -> None: ...

    def run(self, client: "StdioClient") -> int:
        """Pass what the server says to the client, until the server is gone. Returns the exit code."""

    def close(self, patiently: bool) -> None:
        """Have `run` return; `patiently`, only after the server has had time to finish."""


class StdioClient:
    """This responds to every message. One thread reads and decides, and a new one takes over if a call is held."""

    def __init__(self, proxy: Proxy, upstream: StdioUpstream) -> None:
        self.channel = Channel(proxy, Catalog(proxy.gate, proxy.server))
        self._proxy = proxy
        self._upstream = upstream
        self._input = open(sys.stdin.fileno(), "rb", closefd=False)  # noqa: SIM115 (Python's exit waits on sys.stdin)
        self._writing = threading.Lock()
        self._reader: threading.Thread | None = None

    def serve(self) -> int:
        stop_now = partial(self._stop, patiently=False)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: threading.Thread(target=stop_now, daemon=True).start())
        self._hand_over_reading()
        code = self._upstream.run(self)
        unanswered = list(self.channel.unanswered)
        self._proxy.cancel(lambda call: True)
        for id in unanswered:
            self.answer(self.channel.give_up(id, f"The server stopped before it answered (exit code {code})"))
        return code

    def receive(self, data: bytes) -> None:
        if (shown := self.channel.from_server(data, is_line=True)) is not None:
            self._write(shown)

    def forward(self, data: bytes) -> None:
        if b"\r" in data and self._proxy.enforcing:
            data = _on_one_line(data)
        self._upstream.send(data)

    def ask(self, request: Message) -> None:
        self._upstream.send(encode(request) + b"\n")

    def answer(self, reply: Message | list[Message]) -> None:
        self._write(encode(reply))

    notify = answer

    def held(self) -> None:
        if self._reader is threading.current_thread():
            self._hand_over_reading()

    def _hand_over_reading(self) -> None:
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        while self._reader is threading.current_thread():
            line = self._input.readline(MAX_MESSAGE)
            if not line:
                self._stop(patiently=True)
                return
            if len(line) == MAX_MESSAGE and not line.endswith(b"\n"):
                self._pass_oversized(line)
            elif not line.isspace():
                self.channel.from_client(line, self)

    def _pass_oversized(self, start: bytes) -> None:
        keeps, pieces, piece = not self._proxy.enforcing, [start], start
        while piece and not piece.endswith(b"\n"):
            piece = self._input.readline(MAX_MESSAGE)
            if keeps:
                pieces.append(piece)
        if keeps:
            self._upstream.send(b"".join(pieces))
        else:
            self.answer(messages.error(None, messages.INVALID_REQUEST, f"{TOO_LARGE}, so it was not passed on"))

    def _stop(self, patiently: bool) -> None:
        for call in self._proxy.undecided.copy():
            call.cancel()
            self.answer(messages.refusal(call.id, f"{call.name} was still held for a person when the proxy stopped"))
        self._upstream.close(patiently)

    def _write(self, data: bytes) -> None:
        rest = memoryview(data if data.endswith(b"\n") else data + b"\n")
        with self._writing, suppress(OSError):  # The client has gone, and our input is about to end.
            while rest:
                rest = rest[os.write(1, rest) :]


def _on_one_line(data: bytes) -> bytes:
    """To JSON a carriage return is a space, but some servers would start another message there."""
    body = data.removesuffix(b"\n").removesuffix(b"\r")
    return body.replace(b"\r", b" ") + data[len(body) :]
