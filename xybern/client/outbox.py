"""The outbox delivers a process's journal to a server, in signed batches."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, groupby

from xybern.client.http.transport import BadAnswer
from xybern.client.signing import Signing
from xybern.exceptions import XybernError
from xybern.journal.delivery import set_aside
from xybern.journal.journal import Journal
from xybern.model.access import Forbidden
from xybern.model.names import record_id
from xybern.model.record import Entry, Line, agent_of, to_json
from xybern.protocol.wire import MAX_BATCHES, Batch, Invalid, RetiredSigner, TooLarge
from xybern.util.bounded_cache import BoundedCache

_TIMEOUT = 15.0


class Outbox(Journal):
    """Hand-offs and actions that leave marks affect later decisions, so they can be sent ahead of a backlog."""

    def __init__(self, folder: str, signing: Signing) -> None:
        super().__init__(folder)
        self._signing = signing
        self._ahead = BoundedCache()

    def append(self, line: Line) -> None:
        super().append(line)
        if type(line) is Entry and line.record.target is not None:
            self.queue_ahead(line)

    def queue_ahead(self, entry: Entry) -> None:
        entry.seal()  # Several threads may come to send it.
        with self._lock:
            self._ahead.put(entry.record.id, entry)

    def send_ahead(self, deadline: float) -> None:
        if self._ahead:
            with self._lock:
                entries = list(self._ahead.values())
            self.send(entries, deadline)

    def send(self, lines: Sequence[Line], deadline: float | None = None) -> None:
        by_agent = defaultdict(list)
        for line in lines:
            by_agent[agent_of(line)].append(line)
        groups = list(by_agent.values())
        for start in range(0, len(groups), MAX_BATCHES):
            part = groups[start : start + MAX_BATCHES]
            for why, refused in groupby(self._send_or_split(part, deadline), key=lambda pair: str(pair[1])):
                set_aside(self.folder, b"".join(to_json(line) + b"\n" for line, _ in refused), why)
            if self._ahead:
                with self._lock:
                    for line in chain.from_iterable(part):
                        if type(line) is Entry:
                            self._ahead.pop(line.record.id, None)

    def _send_or_split(self, groups: list[list[Line]], deadline: float | None) -> list[tuple[Line, XybernError]]:
        """Give the lines that the server will never take. Any other failure leaves them all for the next try.

        Each group is the lines of one agent.
        """
        try:
            self._send(groups, deadline or time.monotonic() + _TIMEOUT)
            return []
        except (Forbidden, Invalid, TooLarge, RetiredSigner) as refusal:
            lines = groups[0]
            if len(groups) > 1:
                halves = groups[: len(groups) // 2], groups[len(groups) // 2 :]
            elif isinstance(refusal, RetiredSigner):
                raise
            elif len(lines) == 1 or isinstance(refusal, Forbidden):
                return [(line, refusal) for line in lines]
            else:
                halves = [lines[: len(lines) // 2]], [lines[len(lines) // 2 :]]
        return [refused for half in halves for refused in self._send_or_split(half, deadline)]

    def _send(self, groups: list[list[Line]], deadline: float) -> None:
        batches = [Batch(record_id(), agent_of(lines[0]), lines) for lines in groups]
        if [receipt.id for receipt in self._signing.deliver(batches, deadline)] != [batch.id for batch in batches]:
            raise BadAnswer("The server answered for another batch")
