"""The mode and the Charter that are in force in this process, kept up to date."""

import time
from collections.abc import Sequence

from xybern.charter import Charter
from xybern.charter.applied import compiled
from xybern.config import Settings, enforces
from xybern.gate.self_protection import SelfProtection
from xybern.model.decision_point import DecisionPoint, WorkspaceState
from xybern.model.evaluation import NO_CHARTER, NOTHING_TO_CHECK, BuiltIn, Evaluation, Mode
from xybern.model.request import Request
from xybern.util import background, forks

_FRESH_FOR = 0.2
_lock = background.RLock()  # or a slow thread could put an older standing over a newer one, and call it fresh


class ActivePolicy:
    """`file` is the Charter that the settings name, or else the one found in the working folder. It is kept.

    `gaps` are the hooks that do not fit their framework, and may grow as frameworks are imported.
    """

    def __init__(
        self, settings: Settings, decision_point: DecisionPoint, file: Charter | None, gaps: Sequence[str] = ()
    ) -> None:
        self.enforcing = settings.mode == "enforce"
        self._adopt(file)
        self.has_stops = False  # whether any session has ended, or any agent is revoked
        self.stale_at = 0.0
        self.state = WorkspaceState()
        self.protection = SelfProtection(settings.home, file.origin if file else None)
        self.gaps = gaps
        self.needs_sync = False  # whether the next action must first wait to hear from the server
        self.asks_always = False  # whether the server, and not this copy of the Charter, decides enforced actions
        self._follows_applied = file is None
        self._has_synced = False  # since the standing was last confirmed
        self._settings = settings
        self._decision_point = decision_point
        self._ended: dict[str, str] = {}
        forks.in_child(self._sync_afresh)

    @property
    def known_mode(self) -> Mode | None:
        """None while it depends on a server that has not confirmed it. `enforcing` says how to act meanwhile."""
        if self.state.confirmed or self._settings.mode is not None or enforces(self._settings, "observe"):
            return "enforce" if self.enforcing else "observe"
        return None

    def confirm(self) -> bool:
        """Whether to enforce, after asking the server if that is due. May block."""
        self.refresh()
        if self.needs_sync and self.known_mode is None:
            self.sync()
            self.refresh()
        return self.enforcing

    def refresh(self) -> None:
        """Done by the caller, so that a starved or lost thread cannot leave a kill unnoticed."""
        if time.monotonic() >= self.stale_at:
            with _lock:
                if (now := time.monotonic()) >= self.stale_at:
                    self._read_state()
                    self.stale_at = now + _FRESH_FOR

    def _read_state(self) -> None:
        settings, state = self._settings, self._decision_point.state()
        self.enforcing = enforces(settings, state.mode)
        if self._follows_applied and state.charter is not None and state.charter != self.state.charter:
            self._adopt(compiled(state.charter, state.charter_version))
        self._has_synced &= not state.confirmed
        is_in_doubt = settings.mode is None or state.revision < 0  # of the mode, or else of any Charter at all
        self.needs_sync = not state.confirmed and (self.enforcing or (is_in_doubt and not self._has_synced))
        if settings.base_url is not None:
            self.asks_always = not (settings.matches_here and state.edge and state.confirmed)
        self.state = state
        self.has_stops = bool(state.has_stops or self._ended)

    def _adopt(self, charter: Charter | None) -> None:
        self.has_history = charter is not None and bool(charter.contents.marks)
        self.has_results = charter is not None and bool(charter.contents.results)
        self.charter = charter

    def sync(self) -> None:
        """May block."""
        try:
            self._decision_point.sync()
        finally:
            with _lock:
                self._has_synced, self.stale_at = True, 0.0

    def _sync_afresh(self) -> None:
        self._has_synced, self.stale_at = False, 0.0

    def expire(self) -> None:
        with _lock:
            self.stale_at = 0.0

    def end_here(self, session: str, reason: str) -> None:
        """End a session that the workspace could not be told about."""
        with _lock:
            self._ended[session], self.has_stops = reason, True

    def stop(self, action: Request) -> Evaluation | None:
        if action.session in self._ended:
            return Evaluation("terminate", BuiltIn.KILLED, self._ended[action.session])
        return self.state.stop(action)

    def reads_history(self, action: Request) -> bool:
        return self.charter is not None and self.charter.reads_history(action)

    def match(self, action: Request, encoded: bytes) -> Evaluation:
        if self.charter is None:
            return NO_CHARTER if action.enforced else NOTHING_TO_CHECK
        if self.gaps and action.enforced:
            return Evaluation("block", BuiltIn.UNAVAILABLE, self.gaps[0])
        match = self.charter.match(action)
        if action.target is None and match.verdict != "terminate":
            return self.protection.check(action.arguments, encoded) or match
        return match

    def objection(self, action: Request, encoded: bytes) -> Evaluation | None:
        """What this process refuses, whatever a server would say."""
        if self.gaps:
            return Evaluation("block", BuiltIn.UNAVAILABLE, self.gaps[0])
        return self.protection.check(action.arguments, encoded) if action.target is None else None


def _renew_lock() -> None:
    global _lock
    _lock = background.RLock()


forks.in_child(_renew_lock)
