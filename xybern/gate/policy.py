"""The active policy keeps the mode and the Charter of this process up to date."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from xybern.charter import Charter
from xybern.charter.applied import compiled
from xybern.charter.sources import included_files
from xybern.config import Settings, enforces
from xybern.gate import faults
from xybern.gate.self_protection import SelfProtection
from xybern.gate.shadow import ShadowPolicy, shadow_policy
from xybern.model.decision_point import DecisionPoint, WorkspaceState
from xybern.model.evaluation import NO_CHARTER, NOTHING_TO_CHECK, BuiltIn, Evaluation, Mode, refusal
from xybern.model.request import Context, Request
from xybern.util import background, forks

_FRESH_FOR = 0.2
_lock = background.RLock()  # Without it, a slow thread could put an older state over a newer one.


class ActivePolicy:
    """`file` is the Charter that the settings name, or else the one found in the working folder. It is kept.

    `gaps` are the hooks that do not fit their framework, and may grow as frameworks are imported.
    """

    def __init__(
        self, settings: Settings, decision_point: DecisionPoint, file: Charter | None, gaps: Sequence[str] = ()
    ) -> None:
        self.enforcing = settings.mode == "enforce"
        self.shadow: ShadowPolicy | None = None
        self._adopt(file)
        self._has_stops = False  # This is true once a session has ended, or an agent is revoked.
        self._stale_at = 0.0
        self.state = WorkspaceState()
        included = included_files(file.text, file.origin) if file else []
        self.protection = SelfProtection(settings.home, file.origin if file else None, included)
        self.gaps = gaps
        self.needs_sync = False  # The next call must first wait to hear from the server.
        self._server_decides = False  # The server decides enforced calls, and this copy of the Charter does not.
        self._follows_applied = file is None
        self._has_synced = False  # A sync has been tried since the state was last confirmed.
        self._settings = settings
        self._decision_point = decision_point
        self._ended: dict[str, str] = {}
        forks.in_child(self._sync_afresh)

    @property
    def known_mode(self) -> Mode | None:
        """Give None until a server that sets the mode confirms it. `enforcing` says how to act meanwhile."""
        return self.mode_under(self.state)

    def mode_under(self, state: WorkspaceState) -> Mode | None:
        if state.confirmed or self._settings.mode is not None or enforces(self._settings, "observe"):
            return "enforce" if enforces(self._settings, state.mode) else "observe"
        return None

    def confirm(self) -> bool:
        """Say whether to enforce, after asking the server if that is due. This may block."""
        self.refresh()
        if self.needs_sync and self.known_mode is None:
            self.sync()
            self.refresh()
        return self.enforcing

    def refresh(self) -> None:
        """Read the state on the caller's thread, so that a starved or lost thread cannot hide a kill."""
        if time.monotonic() >= self._stale_at:
            with _lock:
                if (now := time.monotonic()) >= self._stale_at:
                    self._read_state()
                    self._stale_at = now + _FRESH_FOR

    def refresh_for_call(self) -> None:
        """An observer goes on with what it last knew if the workspace cannot be read."""
        try:
            self.refresh()
        except Exception as error:
            if self.enforcing:
                raise
            faults.note(error, "Observing goes on with the last rules known")

    def reload(self) -> None:
        self.expire()
        self.refresh()

    def _read_state(self) -> None:
        settings, state = self._settings, self._decision_point.state()
        self.enforcing = enforces(settings, state.mode)
        if self._follows_applied and state.charter is not None and state.charter != self.state.charter:
            self._adopt(compiled(state.charter, state.charter_version))
        if state.shadow_since != self.state.shadow_since:
            self.shadow = shadow_policy(state.shadow, state.shadow_since)
            self._adopt(self.charter)
        self._has_synced &= not state.confirmed
        is_in_doubt = settings.mode is None or state.revision < 0  # The mode or the Charter is not known.
        self.needs_sync = not state.confirmed and (self.enforcing or (is_in_doubt and not self._has_synced))
        if settings.base_url is not None:
            self._server_decides = not (settings.matches_here and state.edge and state.confirmed)
        self.state = state
        self._has_stops = bool(state.has_stops or self._ended)

    def _adopt(self, charter: Charter | None) -> None:
        self.has_results = charter is not None and bool(charter.contents.results)
        charters = [each for each in (charter, self.shadow and self.shadow.charter) if each]
        self.judging = [each for each in charters if each.contents.judges]  # These may have questions for a model.
        self.reads_conversation = any(each.contents.reads_conversation or each.contents.judges for each in charters)
        self.reads_server = any(each.contents.reads_server for each in charters)
        self.charter = charter

    def sync(self) -> None:
        """Ask the server for its state. This may block."""
        try:
            self._decision_point.sync()
        finally:
            with _lock:
                self._has_synced, self._stale_at = True, 0.0

    def _sync_afresh(self) -> None:
        self._has_synced, self._stale_at = False, 0.0

    def expire(self) -> None:
        with _lock:
            self._stale_at = 0.0

    def end_here(self, session: str, reason: str) -> None:
        """End a session that the workspace could not be told about."""
        with _lock:
            self._ended[session], self._has_stops = reason, True

    def reads_history(self, request: Request) -> bool:
        return self.charter is not None and self.charter.reads_history(request)

    def evaluate(self, request: Request, context: Context) -> Evaluation:
        """Apply the Charter, and what this process refuses whatever a Charter says."""
        if self._has_stops and (stop := self._stop(request)):
            return stop
        if self.gaps and request.enforced:
            return refusal(BuiltIn.UNAVAILABLE, self.gaps[0])
        if self.charter is None and not request.enforced:
            return NOTHING_TO_CHECK
        evaluation = NO_CHARTER if self.charter is None else self.charter.evaluate(request, context)
        # A server evaluates the request again, perhaps by a later Charter that would not end the session.
        surely_ends = evaluation.verdict == "terminate" and self._settings.base_url is None
        if request.target is None and not surely_ends:
            objection = self.protection.check(request.action, request.arguments, request.resource)
            return evaluation if objection is None else replace(objection, is_final=True)
        return evaluation

    def defers_to_server(self, request: Request) -> bool:
        """If so, this process's own evaluation counts only in an outage."""
        return self._server_decides and request.enforced

    def needs_workspace(self, request: Request, evaluation: Evaluation) -> bool:
        if evaluation.is_final:
            return False
        if evaluation.needs_workspace(request.enforced) or self.defers_to_server(request):
            return True
        return evaluation.verdict != "block" and (request.pin is not None or request.held is not None)

    def _stop(self, request: Request) -> Evaluation | None:
        if request.session in self._ended:
            return refusal(BuiltIn.KILLED, self._ended[request.session], "terminate")
        return self.state.stop(request)


def _renew_lock() -> None:
    global _lock
    _lock = background.RLock()


forks.in_child(_renew_lock)
