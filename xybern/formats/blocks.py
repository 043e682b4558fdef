"""What Anthropic's and Bedrock's formats share: a message is a list of blocks, and a stream numbers them."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from typing import ClassVar

from xybern.formats.framing import StreamEvent
from xybern.formats.reply import ModelReply, Passing
from xybern.formats.values import Json, RequestedCall, text_of


class StreamedBlock:
    def __init__(self, start: Json, place: int | None) -> None:
        self.start = start
        self.place = place  # This is its index as the program sees it. A call that is held back has none.
        self.pieces: defaultdict[str, list[str]] = defaultdict(list)

    def joined(self, field: str) -> str:
        return "".join(self.pieces.get(field, ()))


class BlockReply(ModelReply):
    INDEX: ClassVar[str]  # An event numbers its block in this field.

    def __init__(self, alternatives: bool = False) -> None:
        self._shown = 0  # The program has been given this many blocks, in all rounds.
        super().__init__(alternatives)

    def _begin(self) -> None:
        self._open: dict[int, StreamedBlock] = {}

    def _place(self) -> int:
        self._shown += 1
        return self._shown - 1

    def _filter(self, blocks: list[Json]) -> Iterator[RequestedCall]:
        """This asks about the calls among whole blocks, and takes the refused ones out."""
        self.round.parts += blocks
        kept = []
        for block in blocks:
            if (call := self._call_in(block)) is None or (yield from self._ask(call)):
                kept.append(block)
        blocks[:] = kept
        self.texts.append(text_of(kept))

    def _renumbered(self, event: StreamEvent, block: StreamedBlock) -> Iterator[StreamEvent]:
        if block.place is not None:
            if event.data[self.INDEX] != block.place:
                event.data[self.INDEX], event.raw = block.place, None
            yield event

    def _close(self, index: int) -> Passing:
        block = self._open.pop(index)
        whole = self._assemble(block)
        self.round.parts.append(whole)
        if block.place is None and (call := self._call_in(whole)) and (yield from self._ask(call)):
            yield from self._block_events(whole)

    def _close_all(self) -> Passing:
        for index in list(self._open):
            yield from self._close(index)

    @staticmethod
    @abstractmethod
    def _call_in(block: Json) -> RequestedCall | None: ...

    @abstractmethod
    def _assemble(self, block: StreamedBlock) -> Json: ...

    @abstractmethod
    def _block_events(self, block: Json) -> Iterator[StreamEvent]:
        """These events stream a whole call or text, as the next block."""
