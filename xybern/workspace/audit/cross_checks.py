"""This module checks the tables that repeat the ledger: the mode, Charters, stops, answers and counts."""

import glob
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from xybern.ledger.audit import Flawed, detail_of
from xybern.model.names import agent_key
from xybern.model.record import Record, sha256
from xybern.values.masking import MASK, mask
from xybern.workspace.ledger import rollups
from xybern.workspace.storage.store import Row, to_datetime
from xybern.workspace.storage.transaction import Transaction

_STOPS = {"agent.revoke": True, "session.kill": True, "agent.restore": False, "session.restore": False}
_ANSWERS = {"escalation.approve": 1, "escalation.reject": 0}


class _Recorded:
    """This is a note as the ledger masked it. It equals the note itself, whichever version did the masking."""

    def __init__(self, masked: object) -> None:
        self._masked = masked

    def __eq__(self, note: object) -> bool:
        if not isinstance(note, str) or not isinstance(self._masked, str):
            return note == self._masked
        return mask(note) == self._masked or fnmatchcase(note, "*".join(map(glob.escape, self._masked.split(MASK))))

    __hash__ = None  # type: ignore[assignment]


class CrossChecks:
    """This is told of each record in order. The counts are compared by a sum of hashes, which takes no memory.

    Text is masked on both sides, since a later version may mask more than the one that recorded it.
    """

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._switches = {"mode.set": "observe", "edge.set": "allowed"}
        self._charters: list[Row] = []
        self._stops: dict[Row, set[str]] = {}  # This has the termination scopes of each stop.
        self._answers: dict[tuple[str, str | None], int] = {}
        self._standing: dict[str, object] = {}  # This says when each expires.
        self._tallies = 0

    def follow(self, change: Record, content: bytes | None) -> None:
        action, target = change.action or "", change.target or ""
        if action in self._switches:
            self._switches[action] = target
        elif action == "charter.apply":
            digest, note = map(detail_of(content).get, ("sha256", "note"))
            self._charters.append((target, digest, digest, change.user, _Recorded(note)))
        elif action in _STOPS:
            kind = action.partition(".")[0]
            stop = kind, agent_key(target) if kind == "agent" else target
            if _STOPS[action]:
                self._stops.setdefault(stop, set()).add(mask(detail_of(content).get("reach") or ""))
            else:
                self._stops.pop(stop, None)
        elif action in _ANSWERS:
            self._answers[target, mask(change.user)] = hash((_ANSWERS[action], mask(detail_of(content).get("reason"))))
        elif action in ("standing.grant", "standing.withdraw"):
            self._standing[target] = detail_of(content).get("expires")
        elif action == "escalation.withdraw":
            self._answers.pop((target, mask(detail_of(content).get("approver"))), None)

    def count(self, records: Sequence[Record]) -> None:
        self._tallies += _sum(rollups.counted(self._tx, records).items())

    def finish(self) -> None:
        [(mode, edge)] = self._rows("SELECT mode, edge FROM workspaces WHERE id = ?")
        charters = "SELECT version, text, sha256, author, note FROM charters WHERE workspace = ? ORDER BY version"
        answers = "SELECT escalation, person, approved, reason FROM answers WHERE workspace = ?"
        stops: dict[Row, set[str]] = {}
        for kind, name, termination_scope in self._rows("SELECT kind, name, reach FROM stops WHERE workspace = ?"):
            stops.setdefault((kind, name), set()).add(mask(termination_scope))
        agree = {
            "mode": [mode, "allowed" if edge else "forbidden"] == list(self._switches.values()),
            "history of the Charter": self._charters
            == [
                (f"version {version}", sha256(str(text).encode()), digest, author, note)
                for version, text, digest, author, note in self._rows(charters)
            ],
            "list of killed sessions and revoked agents": self._stops == stops,
            "list of answers to held actions": self._answers
            == {(id, mask(by)): hash((approved, mask(reason))) for id, by, approved, reason in self._rows(answers)},
            "list of standing approvals": all(
                self._standing.get(id) == to_datetime(expires).isoformat()
                for id, expires in self._rows(
                    "SELECT id, expires FROM standing_approvals WHERE workspace = ? AND expires > 0"
                )
            ),
            "count of decisions": self._tallies == _sum(rollups.stored(self._tx)),
        }
        for what, agrees in agree.items():
            if not agrees:
                raise Flawed("changed", f"The workspace's {what} was changed: it is not what the records say.")

    def _rows(self, statement: str) -> list[Row]:
        return self._tx.sql.rows(statement, self._tx.workspace)


def _sum(counts: Iterable[tuple[object, object]]) -> int:
    return sum(hash(group) * (count if isinstance(count, int) else 0) for group, count in counts)
