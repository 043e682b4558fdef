"""The journal of a workspace on a server, and its delivery in signed batches."""

import time
from collections import defaultdict
from collections.abc import Sequence

from xybern.client.signing import Signing
from xybern.client.transport import BadAnswer
from xybern.exceptions import XybernError
from xybern.ledger.delivery import set_aside
from xybern.ledger.journal import Journal
from xybern.ledger.statements import batch_voucher
from xybern.model.access import Forbidden
from xybern.model.names import record_id
from xybern.model.record import Entry, Line, agent_of, to_json
from xybern.model.wire import Batch, Invalid, Receipt, TooLarge

_PATIENCE = 15.0
_MOST_AHEAD = 10_000


class Outbox(Journal):
    """A few records bear on later decisions: hand-offs, and actions that leave marks. They are also kept to hand,
    so that they can be sent ahead of a backlog."""

    def __init__(self, folder: str, signing: Signing) -> None:
        super().__init__(folder)
        self._signing = signing
        self._ahead: dict[str, Entry] = {}

    def append(self, line: Line) -> None:
        super().append(line)
        if type(line) is Entry and line.record.target is not None:
            self.keep_to_hand(line)

    def keep_to_hand(self, entry: Entry) -> None:
        entry.seal()  # now, because several threads may come to send it
        with self._lock:
            self._ahead[entry.record.id] = entry
            if len(self._ahead) > _MOST_AHEAD:
                del self._ahead[next(iter(self._ahead))]

    def send_ahead(self, deadline: float) -> None:
        if self._ahead:
            with self._lock:
                entries = list(self._ahead.values())
            self.send(entries, deadline)

    def send(self, lines: Sequence[Line], deadline: float | None = None) -> None:
        by_agent = defaultdict(list)
        for line in lines:
            by_agent[agent_of(line)].append(line)
        for agent, own in by_agent.items():
            if refused := self._send_or_split(agent, own, deadline):
                set_aside(self.folder, b"".join(to_json(line) + b"\n" for line, _ in refused), str(refused[0][1]))
            if self._ahead:
                with self._lock:
                    for line in own:
                        if type(line) is Entry:
                            self._ahead.pop(line.record.id, None)

    def _send_or_split(self, agent: str, lines: list[Line], deadline: float | None) -> list[tuple[Line, XybernError]]:
        """Gives the lines that the server will never take. Any other failure leaves them all for the next try."""
        try:
            self._send(agent, lines, deadline or time.monotonic() + _PATIENCE)
            return []
        except (Forbidden, Invalid, TooLarge) as refusal:
            if len(lines) == 1 or isinstance(refusal, Forbidden):
                return [(line, refusal) for line in lines]
        middle = len(lines) // 2
        return self._send_or_split(agent, lines[:middle], deadline) + self._send_or_split(
            agent, lines[middle:], deadline
        )

    def _send(self, agent: str, lines: list[Line], deadline: float) -> None:
        batch = Batch(record_id(), agent, lines)
        voucher = batch_voucher(batch.id, agent, lines)
        receipt = self._signing.post("/batches", to_json(batch), voucher.record, Receipt, deadline, retries=(0.0,))
        if receipt.id != batch.id:
            raise BadAnswer("The server answered for another batch")
