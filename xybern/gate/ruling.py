"""One action on its way to a verdict."""

import time
from typing import Any

from msgspec.structs import replace

from xybern.gate import custody
from xybern.gate.context import Scope, process_session
from xybern.model.action import Action
from xybern.model.decision import Decision
from xybern.model.match import Match
from xybern.model.names import record_id
from xybern.model.record import Content, Entry
from xybern.model.values import clean_text


class Ruling:
    __slots__ = ("action", "answer", "chain", "content", "encoded", "kept", "match")

    content: Content
    match: Match
    answer: Entry | Decision  # the journal's, or the workspace's

    def __init__(self, name: str, target: str | None, scope: Scope, enforced: bool) -> None:
        chain, session = scope.chain, scope.session or process_session()
        assert chain is not None and scope.agent is not None
        self.action = Action(
            clean_text(scope.agent),
            clean_text(name),
            {},
            record_id(),
            time.time(),
            session.id,
            chain.id,
            next(chain.steps),
            session.user,
            scope.hops,
            target and clean_text(target),
            chain.prompt,
            enforced,
        )
        self.chain = chain
        self.encoded = b""
        self.kept: dict[str, Any] | None = None

    @property
    def decision(self) -> Decision:
        """Built only when someone looks."""
        if isinstance(self.answer, Entry):
            self.answer = self.answer.decision()
        return self.answer

    def keep(self, arguments: object) -> None:
        """Call this before any wait, during which other code could change the arguments."""
        if self.kept is None and self.action.enforced:
            self.kept = custody.keep(arguments, self.action.arguments)

    def renew(self) -> None:
        """Prepare a further record for the same call."""
        action = self.action
        action.id, action.time, action.step = record_id(), time.time(), next(self.chain.steps)
        self.content = replace(self.content, prompt=None, salt="")
