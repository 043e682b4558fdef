"""One action on its way to a verdict."""

import time
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from xybern.gate import argument_snapshot
from xybern.gate.binding import bind
from xybern.gate.context import Chain, Session
from xybern.model.decision import Decision
from xybern.model.evaluation import Evaluation
from xybern.model.names import record_id
from xybern.model.record import Content, Entry
from xybern.model.request import Request

_UNKNOWN: Any = None  # until the judge gets that far


class Ruling(Struct, eq=False):
    action: Request
    chain: Chain
    session: Session
    encoded: bytes = b""  # its arguments, unmasked
    content: Content = _UNKNOWN
    match: Evaluation = _UNKNOWN
    answer: Entry | Decision | None = None  # the journal's, or the workspace's
    kept: dict[str, Any] | None = None

    @property
    def decision(self) -> Decision:
        """Built only when someone looks."""
        if isinstance(self.answer, Entry):
            self.answer = self.answer.decision()
        assert self.answer is not None
        return self.answer

    def keep(self, arguments: object) -> None:
        """Call this before any wait, during which other code could change the arguments."""
        if self.kept is None and self.action.enforced:
            action = self.action
            self.kept = argument_snapshot.keep(arguments, action.arguments)
            action.binding = bind(self.session, action.prompt, action.context, arguments, self.encoded)

    def renew(self) -> None:
        """Prepare a further record for the same call."""
        action = self.action
        action.id, action.time, action.step = record_id(), time.time(), next(self.chain.steps)
        self.content = replace(self.content, prompt=None, salt="")
