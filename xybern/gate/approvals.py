"""A held call waits here for a person's answer, wherever they give it."""

import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from xybern.config import Settings
from xybern.gate import listeners
from xybern.gate.calls import Call
from xybern.model.admin import AdminApi, Conflict
from xybern.model.decided import Decided
from xybern.model.decision_point import DecisionPoint, EscalationStatus
from xybern.util.steps import Awaiting, Blocking, Calling, Steps, WaitingOn


class Approvals:
    """`admin_api` lets the application's `on_escalation` answer, and is given only for an embedded workspace."""

    def __init__(self, settings: Settings, decision_point: DecisionPoint, admin_api: AdminApi | None) -> None:
        self._settings = settings
        self._decision_point = decision_point
        self._admin_api = admin_api

    def pauses(self, call: Call) -> bool:
        return call.pause is not None and self._settings.on_hold == "pause"

    def deadline(self) -> float:
        return time.monotonic() + self._settings.escalation_wait

    def may_wait(self, deadline: float) -> bool:
        return time.monotonic() < deadline or self._settings.on_escalation is not None

    def wait(self, held: Decided, call: Call, deadline: float) -> Steps[EscalationStatus]:
        """The status is still "pending" if nobody has answered by the deadline."""
        id = held.decision.escalation_id or ""
        status = yield from self._ask_application(id, held.request.prompt, deadline)
        if status != "pending" or self.pauses(call) or (left := deadline - time.monotonic()) <= 0:
            return status
        answer = self._decision_point.watch(id)
        step = Calling(partial(call.wait, answer, left, held.decision)) if call.wait else WaitingOn(answer, left)
        return (yield step) or "pending"

    def _ask_application(self, id: str, prompt: str | None, deadline: float) -> Steps[EscalationStatus]:
        """With no `escalation_wait`, the callback is the only wait, and takes as long as it needs."""
        callback, admin_api = self._settings.on_escalation, self._admin_api
        if callback is None or admin_api is None:
            return "pending"
        escalation = yield Blocking(admin_api.escalation, id)

        def left() -> float | None:
            return max(deadline - time.monotonic(), 0) if self._settings.escalation_wait > 0 else None

        def ask() -> object:
            answer = callback(replace(escalation, prompt=escalation.prompt or prompt))
            if not isinstance(answer, Awaitable):
                _pass_on(answer, admin_api, id)  # Doing it on this thread lets a late answer count for the next try.
            return answer

        try:
            if isinstance(answer := (yield Calling(ask, left())), Awaitable):
                yield Blocking(_pass_on, (yield Awaiting(answer, left())), admin_api, id)
        except Exception as error:
            listeners.log_failure("on_escalation", error)
        return (yield Blocking(admin_api.escalation, id)).status  # type: ignore[no-any-return]


def _pass_on(answer: object, admin_api: AdminApi, id: str) -> None:
    if not isinstance(answer, bool | None):
        raise TypeError(f"it must return True, False or None, not {type(answer).__name__}")
    if answer is not None:
        with suppress(Conflict):  # Somebody else was quicker.
            admin_api.answer(id, answer, None)
