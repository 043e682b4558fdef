"""The person who answers held calls, and keeps their own note of what they have approved."""

import threading
from contextlib import suppress
from random import Random
from typing import NamedTuple

from xybern import XybernError
from xybern.model.admin import AdminApi


class Question(NamedTuple):
    """A held call, as the approver sees it."""

    host: int
    user: str | None
    conversation: str | None


class Approver(threading.Thread):
    """Of the identical calls that different users and conversations make, it approves three in four."""

    def __init__(self, admin_api: AdminApi) -> None:
        super().__init__(daemon=True)
        self.approved: dict[str, Question] = {}  # by escalation
        self._admin_api = admin_api
        self._leaving = threading.Event()
        self.start()

    def run(self) -> None:
        while not self._leaving.wait(0.05):
            with suppress(XybernError):
                for held in self._admin_api.pending():
                    question = Question((held.arguments or {})["host"], held.user, held.session)
                    if approves := Random(str(question)).random() < 0.75:
                        self.approved[held.id] = question  # first, since the answer may count though it seems to fail
                    self._admin_api.answer(held.id, approves, None)

    def leave(self) -> None:
        self._leaving.set()
        self.join(60)
