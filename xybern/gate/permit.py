"""A permit is the gate's answer to a call, and follows the call to its end."""

from typing import Any, Protocol

from msgspec import Struct
from msgspec.structs import replace

from xybern.charter.conversation.view import View
from xybern.config import Settings
from xybern.exceptions import PolicyBlocked, SessionTerminated, XybernUnavailable
from xybern.gate import faults
from xybern.gate.calls import AgentRun, Call, Ending, Parameters, ToolCall
from xybern.gate.context import OUTSIDE, SCOPE, Scope, raise_if_ended
from xybern.gate.dedup import Paused
from xybern.gate.policy import ActivePolicy
from xybern.gate.replays import is_replaying
from xybern.journal.journal import Journal
from xybern.model.decided import Decided
from xybern.model.record import Finished
from xybern.values.envelopes import contents
from xybern.values.form import unreadable
from xybern.values.results import Filter, Unwalkable, WouldChange, map_error, map_texts


class Issuer(Protocol):
    """This is as much of the gate as a permit needs."""

    settings: Settings
    policy: ActivePolicy
    journal: Journal
    paused: Paused


class Permit(Struct, eq=False):
    """Unless `refused`, run the call (or each step of it) in `with permit`, then call `returned` or `raised`."""

    gate: Issuer
    call: Call | None
    scope: Scope
    decided: tuple[Decided, ...] = ()  # This is empty if the call is skipped, or an outer layer decided it.
    parameters: Parameters | None = None  # Run with these if the caller's own changed during a wait.
    refused: bool = False
    reply: Any = None  # The model gets this in place of a result.
    _inside: Scope | None = None
    _outside: Scope = OUTSIDE

    def __enter__(self) -> None:
        self._outside = SCOPE.get()
        SCOPE.set(self._inside or self.scope)

    def __exit__(self, *_: object) -> None:
        self._inside = SCOPE.get()  # A generator may have opened a session, which its next step is still in.
        SCOPE.set(self._outside)

    def returned(self, result: Any) -> Any:
        """Give the result, masked and shortened as the Charter says."""
        cleaned, filtered = self._filtered(result) if self.gate.policy.has_results else (result, False)
        self._finish(result, "ran", filtered, cleaned)
        if type(self.call) is AgentRun:
            raise_if_ended(self.scope)
        return cleaned

    def yielded(self, item: Any) -> Any:
        """Do as `returned` does, for one item of a stream."""
        if type(self.call) is AgentRun:
            raise_if_ended(self.scope)
        elif type(self.call) is ToolCall and self.call.is_result is not None and self.call.is_result(item):
            item, self.call, self.decided = self.returned(item), None, ()
        shown = self._filtered(item)[0] if self.decided and self.decided[0].request.enforced else item
        self._keep(shown)
        return shown

    def raised(self, error: BaseException) -> bool:
        """Return True if the error was a refusal further in, and `reply` tells the model of it instead.

        Otherwise the caller raises it again, masked by now. If it cannot be masked in place, this raises another.
        """
        self._finish(error, "failed" if isinstance(error, Exception) else None)
        if self.gate.policy.has_results and isinstance(error, Exception) and not isinstance(error, PolicyBlocked):
            shown = self._filtered_error(error)
            if shown is not error:
                raise shown from None
        if type(self.call) is AgentRun and isinstance(error, Exception) and not isinstance(error, PolicyBlocked):
            raise_if_ended(self.scope)  # The framework has made an error of its own out of the refusal.
        return isinstance(error, PolicyBlocked) and self.tells(error, within=True)

    def tells(self, refusal: PolicyBlocked, within: bool = False) -> bool:
        """Put the refusal in `reply` if the model is to be told of it, rather than the caller."""
        call, ends = self.call, isinstance(refusal, SessionTerminated)
        if isinstance(refusal, SessionTerminated) and self.scope.team is not None:
            self.scope.team.end(refusal)
        if call is None:
            return False
        direct = call.tell is None and type(call) is ToolCall
        raises = ends or direct or self.gate.settings.on_refusal == "raise"
        left_to_run = raises and _leave_to_run(call, refusal)
        if call.tell is None or (within and type(call) is AgentRun):
            return False
        if call.must_tell or left_to_run or not raises:
            self.refused, self.reply = True, call.tell(str(refusal))
        return self.refused

    def result_filter(self) -> Filter | None:
        call, charter = self.call, self.gate.policy.charter
        if charter is None or not self.decided or type(call) is not ToolCall or call.target is not None:
            return None
        request = self.decided[0].request
        change = charter.result_filter(request.agent, request.action)
        return change if change is None or request.enforced else replace(change, only_looks=True)

    def _filtered(self, result: Any) -> tuple[Any, bool]:
        """Give what the caller gets, and whether `results` changed it or would have."""
        if not self.gate.policy.has_results or (change := self.result_filter()) is None:
            return result, False
        assert isinstance(self.call, ToolCall)
        try:
            cleaned = (self.call.reshape or map_texts)(result, change)
        except WouldChange:
            return result, True
        except Exception as error:
            faults.note(error, "A result could not be masked")
            if change.only_looks:
                return result, False
            self._finish(result, "ran")
            why = f": {error}" if isinstance(error, Unwalkable) else ""
            raise XybernUnavailable(self.call.action, f"It ran, but its result could not be masked{why}") from error
        return result if change.only_looks else cleaned, cleaned is not result

    def _filtered_error(self, error: Exception) -> Exception:
        """Mask an error, in place if possible. An exception that pauses a run is no failure, and is left."""
        call, change = self.call, self.result_filter()
        if call is None or change is None or change.only_looks or (call.ending and call.ending(error)) == "paused":
            return error
        try:
            return map_error(error, change)
        except Exception as fault:
            faults.note(fault, "An error could not be masked")
            return XybernUnavailable(
                self.decided[0].request.action, "It ran and failed, but its error could not be masked"
            )

    def _finish(self, end: Any, ending: Ending | None, filtered: bool = False, shown: Any = None) -> None:
        call, active_call = self.call, self.scope.active_call
        if active_call is not None and active_call.call is call:
            active_call.points.clear()
        try:
            if call is not None and call.ending is not None:
                ending = call.ending(end) or ending
            if ending == "paused":
                assert call is not None
                self.gate.paused.remember(call, self.scope, self.decided)
            elif ending is not None:
                self._keep(end if shown is None else shown, failed=ending == "failed")
                for each in () if is_replaying() else self.decided:
                    self.gate.journal.append(Finished(each.request.id, ending, filtered, each.request.agent))
        except Exception as error:
            faults.note(error, "Outcomes are being dropped")

    def _keep(self, result: Any, failed: bool = False) -> None:
        """Put a tool's result in the conversation, for the rules on later calls."""
        request = self.decided[0].request if self.decided else None
        view, call = request and request.conversation, self.call
        if request is None or type(view) is not View or type(call) is not ToolCall or request.target is not None:
            return
        try:
            if isinstance(result, BaseException):
                parts = [part for part in result.args if type(part) is str]
            else:
                parts = contents(result if call.content is None else call.content(result)) or [None]
            for part in parts:
                view.add_result(request, part, failed)
        except Exception as error:
            faults.note(error, "A result could not be read")
            view.add_result(request, unreadable("a result"))


def _leave_to_run(call: Call, refusal: PolicyBlocked) -> bool:
    """Where raising would not reach the caller, have the enclosing run raise it at its next step."""
    outer = SCOPE.get()
    delegated = type(call) is AgentRun and outer.active_call is not None and outer.active_call.call.delegates
    if outer.team is None or not (call.swallowed or delegated):
        return False
    outer.team.ended = outer.team.ended or refusal
    return True
