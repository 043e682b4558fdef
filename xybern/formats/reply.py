"""A model's reply on its way to the program.

`feed` and `end` yield the bytes that may be passed on, and each call once it is whole. Whoever takes a call sets its
`refusal`, or leaves it unset, before asking for more. No byte of a call is yielded before that. A call that came in
pieces is written anew from what was read, so the program cannot put the pieces together into anything else.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from typing import Any, ClassVar

from xybern.formats.framing import TOO_LARGE, AmazonEvents, ServerSentEvents, StreamEvent
from xybern.formats.values import MAX_BODY, Json, RequestedCall, Round, UnreadableBody, count, reading
from xybern.util.json_text import encode

Passing = Iterator[StreamEvent | RequestedCall]

_PIECE = 4096  # JSON may need twelve bytes for a character.


class ModelReply(ABC):
    TOKENS: ClassVar[tuple[str, ...]]  # These fields of the usage add up to the tokens used.

    def __init__(self, alternatives: bool = False) -> None:
        self.rounds: list[Round] = []
        self.texts: list[str] = []  # These are the pieces of the text that the program is given.
        self.alternatives = alternatives  # There are several answers, so no single one can be followed up.
        self.hides_usage = False  # The program did not ask for the usage that a stream ends with.
        self._frames: ServerSentEvents | AmazonEvents | None = None
        self.next_round()

    def next_round(self) -> None:
        """What is fed from now on is the answer to a follow-up request."""
        self.round = Round()
        self.rounds.append(self.round)
        self.size = 0
        self.is_over = False  # The provider has said that it is done.
        self._whole = bytearray()
        self._data: Any = None
        self._ending: list[StreamEvent] = []  # These would end the stream, and wait to see if the model goes on.
        self._streams: bool | None = None
        self._begin()

    def feed(self, chunk: bytes) -> Iterator[bytes | RequestedCall]:
        self.size += len(chunk)
        with reading("The model's reply"):
            if not self._streams:
                self._whole += chunk
                if self.size > MAX_BODY:
                    raise UnreadableBody(TOO_LARGE)
                if self._streams is False or not (first := chunk.lstrip(b" \t\r\n\xef\xbb\xbf")[:1]):
                    return
                self._choose_framing(first)
                chunk = bytes(self._whole)
            if self._streams and self._frames:
                yield from self._written(self._frames.feed(chunk))

    def end(self) -> Iterator[bytes | RequestedCall]:
        with reading("The model's reply"):
            if self._streams and self._frames:
                yield from self._written(self._frames.end())
                yield from map(self._bytes, self._end_stream())
                return
            self.texts.clear()
            self._data = json.loads(self._whole)
            yield from self._read_whole(self._data)
            self.is_over = True
            if not self.is_stuck:
                yield encode(self._data) if self.round.refused or self.is_follow_up else bytes(self._whole)

    @property
    def is_follow_up(self) -> bool:
        return len(self.rounds) > 1

    @property
    def is_stuck(self) -> bool:
        """Every call was refused, and the reply has not been ended. Either `next_round` or `give_up` must follow."""
        return bool(self._ending) if self._streams else self._all_refused

    def give_up(self) -> bytes:
        """This ends a stuck reply with the refusals as the model's own words."""
        with reading("The model's reply"):
            text = refusals(self.round.calls)
            self.texts.append(text)
            if self._streams and self._frames:
                return b"".join(event.raw or self._frames.write(event) for event in self._say_in_stream(text))
            self._say_in_whole(self._data, text)
            return encode(self._data)

    @property
    def tokens(self) -> int:
        """The provider has counted this many in the present round, or has not said if there are none."""
        return count(self.round.usage, self.TOKENS)

    @property
    def _all_refused(self) -> bool:
        calls = self.round.calls
        return bool(calls) and all(call.refusal is not None for call in calls) and not self.alternatives

    def _ask(self, call: RequestedCall) -> Generator[RequestedCall, None, bool]:
        self.round.calls.append(call)
        yield call
        if call.refusal is None:
            self._ending.clear()  # Some providers say that they have finished after each call.
        return call.refusal is None

    def _last(self, event: StreamEvent) -> Iterator[StreamEvent]:
        """An event that ends the reply is kept back if every call was refused."""
        self.is_over = True
        if self._all_refused:
            self._ending.append(event)
        else:
            yield event

    def _note_usage(self, usage: Json | None) -> bool:
        """Earlier rounds are added to what the program is told. This returns whether that changed `usage`."""
        if not usage:
            return False
        self.round.usage |= {name: number for name, number in usage.items() if number is not None}
        for earlier in self.rounds[:-1]:
            usage |= {name: usage[name] + count(earlier.usage, [name]) for name in usage if type(usage[name]) is int}
        return self.is_follow_up

    def _choose_framing(self, first: bytes) -> None:
        """Clients pay no heed to the content type, so the first byte decides."""
        self._streams = first not in b"{["
        if self.is_follow_up and self._streams != (self._frames is not None):
            raise UnreadableBody("Only one of the model's answers is a stream")
        if self._streams:
            self._frames = AmazonEvents() if first[0] <= MAX_BODY >> 24 else ServerSentEvents()

    def _written(self, events: Iterable[StreamEvent]) -> Iterator[bytes | RequestedCall]:
        for event in events:
            yield from map(self._bytes, [event] if event.data is None else self._read_event(event))

    def _bytes(self, item: StreamEvent | RequestedCall) -> bytes | RequestedCall:
        assert self._frames is not None
        return item if isinstance(item, RequestedCall) else item.raw or self._frames.write(item)

    @abstractmethod
    def _begin(self) -> None:
        """This sets up the state of one round."""

    @abstractmethod
    def _read_whole(self, data: Any) -> Iterator[RequestedCall]:
        """This asks about each call, and takes those that are refused out of `data`."""

    @abstractmethod
    def _read_event(self, event: StreamEvent) -> Passing:
        """This yields what the event lets pass. An event that it changes must lose its `raw`."""

    def _end_stream(self) -> Passing:
        """Calls that are still unfinished never reach the program."""
        yield from ()

    @abstractmethod
    def _say_in_whole(self, data: Any, text: str) -> None: ...

    @abstractmethod
    def _say_in_stream(self, text: str) -> Iterator[StreamEvent]:
        """This yields the text, and then the ending."""


def in_pieces(text: str) -> list[str]:
    """Arguments are streamed in pieces, since many clients cannot read a line of more than 64 KiB."""
    return [text[at : at + _PIECE] for at in range(0, len(text), _PIECE)] or [""]


def refusals(calls: Iterable[RequestedCall]) -> str:
    return "\n".join(call.refusal for call in calls if call.refusal)
