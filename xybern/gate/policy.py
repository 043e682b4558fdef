"""The mode and the Charter that are in force in this process, kept up to date."""

import time
from collections.abc import Sequence

from xybern.charter import Charter
from xybern.charter.applied import compiled
from xybern.config import Settings, enforces
from xybern.gate.self_protection import SelfProtection
from xybern.model.decision_point import Authority, Standing
from xybern.model.evaluation import NO_CHARTER, NOTHING_TO_CHECK, BuiltIn, Match, Mode
from xybern.model.request import Action
from xybern.util import background, forks

_FRESH_FOR = 0.2
_turn = background.RLock()  # or a slow thread could put an older standing over a newer one, and call it fresh


class Rules:
    """`file` is the Charter that the settings name, or else the one found in the working folder. It is kept.

    `gaps` are the hooks that do not fit their framework, and may grow as frameworks are imported.
    """

    def __init__(
        self, settings: Settings, authority: Authority, file: Charter | None, gaps: Sequence[str] = ()
    ) -> None:
        self.enforcing = settings.mode == "enforce"
        self._adopt(file)
        self.has_stops = False  # whether any session has ended, or any agent is revoked
        self.stale_at = 0.0
        self.standing = Standing()
        self.protection = SelfProtection(settings.home, file.origin if file else None)
        self.gaps = gaps
        self.wants_look = False  # whether the next action must first wait to hear from the server
        self.asks_always = False  # whether the server, and not this copy of the Charter, decides enforced actions
        self._follows_applied = file is None
        self._has_looked = False  # since the standing was last confirmed
        self._settings = settings
        self._authority = authority
        self._ended: dict[str, str] = {}
        forks.in_child(self._look_afresh)

    @property
    def known_mode(self) -> Mode | None:
        """None while it depends on a server that has not confirmed it. `enforcing` says how to act meanwhile."""
        if self.standing.confirmed or self._settings.mode is not None or enforces(self._settings, "observe"):
            return "enforce" if self.enforcing else "observe"
        return None

    def confirm(self) -> bool:
        """Whether to enforce, after asking the server if that is due. May block."""
        self.refresh()
        if self.wants_look and self.known_mode is None:
            self.look()
            self.refresh()
        return self.enforcing

    def refresh(self) -> None:
        """Done by the caller, so that a starved or lost thread cannot leave a kill unnoticed."""
        if time.monotonic() >= self.stale_at:
            with _turn:
                if (now := time.monotonic()) >= self.stale_at:
                    self._read_standing()
                    self.stale_at = now + _FRESH_FOR

    def _read_standing(self) -> None:
        settings, standing = self._settings, self._authority.standing()
        self.enforcing = enforces(settings, standing.mode)
        if self._follows_applied and standing.charter is not None and standing.charter != self.standing.charter:
            self._adopt(compiled(standing.charter, standing.charter_version))
        self._has_looked &= not standing.confirmed
        is_in_doubt = settings.mode is None or standing.revision < 0  # of the mode, or else of any Charter at all
        self.wants_look = not standing.confirmed and (self.enforcing or (is_in_doubt and not self._has_looked))
        if settings.base_url is not None:
            self.asks_always = not (settings.matches_here and standing.edge and standing.confirmed)
        self.standing = standing
        self.has_stops = bool(standing.has_stops or self._ended)

    def _adopt(self, charter: Charter | None) -> None:
        self.has_history = charter is not None and bool(charter.contents.marks)
        self.has_results = charter is not None and bool(charter.contents.results)
        self.charter = charter

    def look(self) -> None:
        """May block."""
        try:
            self._authority.look()
        finally:
            with _turn:
                self._has_looked, self.stale_at = True, 0.0

    def _look_afresh(self) -> None:
        self._has_looked, self.stale_at = False, 0.0

    def expire(self) -> None:
        with _turn:
            self.stale_at = 0.0

    def end_here(self, session: str, reason: str) -> None:
        """End a session that the workspace could not be told about."""
        with _turn:
            self._ended[session], self.has_stops = reason, True

    def stop(self, action: Action) -> Match | None:
        if action.session in self._ended:
            return Match("terminate", BuiltIn.KILLED, self._ended[action.session])
        return self.standing.stop(action)

    def reads_history(self, action: Action) -> bool:
        return self.charter is not None and self.charter.reads_history(action)

    def match(self, action: Action, encoded: bytes) -> Match:
        if self.charter is None:
            return NO_CHARTER if action.enforced else NOTHING_TO_CHECK
        if self.gaps and action.enforced:
            return Match("block", BuiltIn.UNAVAILABLE, self.gaps[0])
        match = self.charter.match(action)
        if action.target is None and match.verdict != "terminate":
            return self.protection.check(action.arguments, encoded) or match
        return match

    def objection(self, action: Action, encoded: bytes) -> Match | None:
        """What this process refuses, whatever a server would say."""
        if self.gaps:
            return Match("block", BuiltIn.UNAVAILABLE, self.gaps[0])
        return self.protection.check(action.arguments, encoded) if action.target is None else None


def _renew_turn() -> None:
    global _turn
    _turn = background.RLock()


forks.in_child(_renew_turn)
