"""Standing approvals are given, withdrawn and checked against the order of the ledger's records."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

from soak.sheet import Question
from xybern.model.access import Forbidden
from xybern.model.admin import AdminApi, Escalation

GROUP = "on-call"  # The Charter lets this group alone approve a restart.


class Grantor:
    """It approves even hosts for a conversation and odd ones for an hour, and keeps taking its approvals back."""

    def __init__(self, admin_api: AdminApi, name: str) -> None:
        self._admin_api, self._name = admin_api, name
        self._turns = count()
        self._is_member = False

    def answer(self, held: Escalation, question: Question) -> None:
        """Now and then it first leaves the group, which ends its approvals, and tries to answer from outside."""
        lasts: Any = "session" if _is_for_a_conversation(question) else 3600
        if next(self._turns) % 16 == 0:
            self._is_member = False
            self._admin_api.set_groups(self._name, [])
            with suppress(Forbidden):
                self._admin_api.answer(held.id, True, None, lasts)
        if not self._is_member:
            self._admin_api.set_groups(self._name, [GROUP])
            self._is_member = True
        self._admin_api.answer(held.id, True, None, lasts)

    def withdraw_those_used(self) -> None:
        for approval in self._admin_api.standing_approvals():
            if approval.uses > 1:
                self._admin_api.withdraw(approval.id, None)


class _Use(NamedTuple):
    given_for: str | None  # This is the escalation.
    was_in_force: bool


class StandingRecords:
    """It is told of each record in order, and works out for itself which approvals were in force."""

    def __init__(self) -> None:
        self._given_for: dict[str, str] = {}
        self._in_force: set[str] = set()
        self.from_outside: set[str] = set()  # Someone who was not in the group gave these.
        self._is_member = False
        self._uses: dict[str, _Use] = {}  # They are kept by the call's name.

    def follow(self, change: str | None, target: str, detail: dict[str, Any]) -> None:
        if change == "person.groups":
            self._is_member = GROUP in detail["groups"]
            self._in_force = self._in_force if self._is_member else set()
        elif change == "standing.grant":
            self._given_for[target] = detail["escalation"]
            self._in_force.add(target)
            self.from_outside |= set() if self._is_member else {target}
        elif change == "standing.withdraw":
            self._in_force.discard(target)

    def note_call(self, name: str, reason: str) -> None:
        for id in re.findall(r"std_\w+", reason):
            self._uses[name] = _Use(self._given_for.get(id), id in self._in_force)

    def faults_of(self, name: str, own: Question, approved: dict[str, Question]) -> Iterator[tuple[str, str]]:
        """Give the faults of a call that ran."""
        use = self._uses.get(name)
        seen = approved.get(use.given_for or "") if use else None
        if use is None or seen is None:
            yield "standing", "ran on no standing approval"
            return
        if own != (seen if _is_for_a_conversation(seen) else seen._replace(conversation=own.conversation)):
            yield "standing", f"was {own}, and ran on the standing approval of {seen}"
        if not use.was_in_force:
            yield "withdrawal", "ran on a standing approval that had ended"


def _is_for_a_conversation(question: Question) -> bool:
    return question.host % 2 == 0
