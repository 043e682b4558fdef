"""What a conversation's tools have returned is kept here, from one hook process to the next.

Each call is a file of its own, so hooks that run side by side need no lock. A file is removed only after whatever
replaces it is written, and readers go in the same order. So a result is either seen, or known to be missing.
"""

import os
import re
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from xybern.charter.conversation.result import ToolResult
from xybern.charter.conversation.store import MAX_RESULT, MAX_RESULTS, Transcript
from xybern.charter.readings import as_text, fold, texts_and_numbers
from xybern.model.origins import ANY_TOOL
from xybern.model.record import sha256, to_json
from xybern.util.files import private_folder, private_opener, write_private
from xybern.values.form import encode, plain, snapshot, unreadable
from xybern.values.masking import mask

_MAX_OPEN = 200  # A call that the host itself refuses never ends.
_MAX_KEPT = 1000
_WORD = re.compile(r"[a-z0-9]+")

_Stored = TypeVar("_Stored", "OpenCall", "_Kept")


class OpenCall(msgspec.Struct):
    """This call was allowed, and the host has not yet said how it ended."""

    tool: str
    record: str | None
    step: int | None
    needs_charter: bool  # The Charter reads or masks results.
    is_hand_off: bool = False


class _Kept(msgspec.Struct):
    tool: str
    step: int | None
    arguments: msgspec.Raw
    parts: list[Any]
    failed: bool
    masked: list[str]  # These are the marks of the words that masking took out.


class Results:
    def __init__(self, conversation: str) -> None:
        self._folder = os.path.join(conversation, "results")
        self._lost = os.path.join(self._folder, "lost")

    def open(self, key: str, call: OpenCall) -> None:
        self._write(f"{key}.open", to_json(call))
        for name in self._names(".open")[:-_MAX_OPEN]:
            self._drop(name, OpenCall)

    def find(self, key: str) -> tuple[str, OpenCall] | None:
        """Give the newest open call with this key, and its name for `close`. The host may have refused older ones."""
        for name in reversed(self._names(f"{key}.open")):
            if call := self._read(name, OpenCall):
                return name, call
        return None

    def close(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.remove(os.path.join(self._folder, name))

    def keep(self, tool: str, step: int | None, arguments: dict[str, Any], parts: list[Any], failed: bool) -> None:
        """Keep a result with its credentials masked. The oldest make room for it."""
        parts = plain(parts)
        if len(encode(parts)) > MAX_RESULT:
            parts = [unreadable("a long result")]  # This still replaces an earlier answer.
        shown = mask(parts)
        masked = [] if shown is parts else [self._mark(word) for word in _words(parts) - _words(shown)]
        given = msgspec.Raw(encode(mask(snapshot(arguments)[0])))
        data = to_json(_Kept(tool, step, given, shown, failed, masked))
        self._write(f"{len(data)}.kept", data)
        size = 0
        for count, name in enumerate(reversed(self._names(".kept")), 1):
            size += int(name.split(".")[-2])
            if size > MAX_RESULTS or count > _MAX_KEPT:
                self._drop(name, _Kept)

    def lose(self, tool: str = ANY_TOOL) -> None:
        """Note that some result of this tool is missing."""
        if tool not in self._lost_tools():
            private_folder(self._folder)
            with open(self._lost, "ab", 0, opener=private_opener) as file:
                file.write(to_json(tool) + b"\n")

    def fill(self, transcript: Transcript, arguments: dict[str, Any]) -> None:
        """Give the results to a transcript. If these arguments may hold what was masked in one, that is unknown."""
        for name in self._names(".open"):
            if (call := self._read(name, OpenCall)) and not call.is_hand_off:
                transcript.lose(call.tool)
        results = [kept for name in self._names(".kept") if (kept := self._read(name, _Kept))]
        asked = set(map(self._mark, _words(arguments))) if any(kept.masked for kept in results) else set()
        for kept in results:
            for part in kept.parts:
                transcript.keep(ToolResult(kept.tool, bytes(kept.arguments), part, kept.step, kept.failed, id(kept)))
            if asked.intersection(kept.masked):
                transcript.lose(kept.tool)
        for tool in self._lost_tools():
            transcript.lose(tool)

    def _mark(self, word: str) -> str:
        """This is too short to give a password away, and a false match only causes doubt."""
        return sha256(os.fsencode(self._folder) + word.encode())[:6]

    def _drop(self, name: str, kind: type[_Stored]) -> None:
        if found := self._read(name, kind):
            self.lose(found.tool)
        self.close(name)

    def _lost_tools(self) -> list[str]:
        try:
            with open(self._lost, "rb") as file:
                return msgspec.json.Decoder(str).decode_lines(file.read())
        except FileNotFoundError:
            return []
        except msgspec.DecodeError:
            return [ANY_TOOL]

    def _names(self, ending: str) -> list[str]:
        """Give them oldest first."""
        try:
            return sorted(name for name in os.listdir(self._folder) if name.endswith(ending))
        except FileNotFoundError:
            return []

    def _write(self, ending: str, data: bytes) -> None:
        name = f"{time.time_ns()}.{os.getpid()}.{ending}"
        write_private(os.path.join(private_folder(self._folder), name), data, sync=False)

    def _read(self, name: str, kind: type[_Stored]) -> _Stored | None:
        try:
            with open(os.path.join(self._folder, name), "rb") as file:
                return msgspec.json.decode(file.read(), type=kind)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:  # The machine lost power.
            self.lose()
            return None


def _words(value: object) -> Counter[str]:
    texts: Iterable[str | None] = map(as_text, texts_and_numbers({"": value}))
    return Counter(word for text in texts if text for word in _WORD.findall(fold(text)))
