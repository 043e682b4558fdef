"""The person who answers held calls, and keeps their own note of what they have approved."""

import threading
from contextlib import suppress
from random import Random

from soak.sheet import Question, Tool
from soak.standing import Grantor
from xybern import XybernError
from xybern.model.admin import AdminApi, Conflict, Escalation


class Approver(threading.Thread):
    """Of the identical calls that different users and conversations make, it approves three in four."""

    def __init__(self, admin_api: AdminApi, name: str) -> None:
        super().__init__(daemon=True)
        self.approved: dict[str, Question] = {}  # by escalation
        self.standing: dict[str, Question] = {}
        self._admin_api = admin_api
        self._grantor = Grantor(admin_api, name)
        self._leaving = threading.Event()
        self.start()

    def run(self) -> None:
        while not self._leaving.wait(0.05):
            with suppress(XybernError):
                self._grantor.withdraw_those_used()
                for held in reversed(self._admin_api.pending()):  # The newest may still have a caller waiting.
                    with suppress(Conflict):  # A standing approval may have answered it.
                        self._answer(held)

    def _answer(self, held: Escalation) -> None:
        """The note comes first, since an answer may count though it seems to fail."""
        question = Question((held.arguments or {})["host"], held.user, held.session)
        if held.action == Tool.restart.name:
            self.standing[held.id] = question
            self._grantor.answer(held, question)
            return
        if approves := Random(str(question)).random() < 0.75:
            self.approved[held.id] = question
        self._admin_api.answer(held.id, approves, None)

    def leave(self) -> None:
        self._leaving.set()
        self.join(60)
