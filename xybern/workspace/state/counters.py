"""Each spend from a budget or grant stores a running total, so a check reads only a few rows."""

from collections.abc import Iterable
from decimal import Decimal

import msgspec

from xybern.model.evaluation import EXACT, Charge
from xybern.workspace.storage.clock import KEPT_IDLE, cautious_now
from xybern.workspace.storage.transaction import Transaction

_SKEW = 100_000  # The last spend may lie this many microseconds ahead, though no clock was set back.
_SPENDS = "FROM spends WHERE workspace = ? AND counter = ?"
_LAST_AND_FIRST = (
    f"SELECT at, total_after, expires - at, clock, (SELECT min(at) {_SPENDS}),"
    f" (SELECT total_before {_SPENDS} ORDER BY at LIMIT 1) {_SPENDS} ORDER BY at DESC LIMIT 1"
)
_UNSPENT = (0, 0, None, None, None, 0)
_FIRST_SINCE = f"SELECT total_before {_SPENDS} AND at >= ? ORDER BY at LIMIT 1"
_BETWEEN = f"{_SPENDS} AND at >= ? AND at < ? AND clock IS NULL ORDER BY at"
_ENDS_BETWEEN = f"SELECT (SELECT total_before {_BETWEEN} LIMIT 1), (SELECT total_after {_BETWEEN} DESC LIMIT 1)"


class Counter:
    """A counter knows how much of one charge's limit is used, and can spend more.

    A counter's time never goes back. While its last spend lies in the future, it runs on from there at the pace of the
    store's clock, so a clock that was set back neither refills it nor freezes it.
    """

    def __init__(self, tx: Transaction, charge: Charge, enforced: bool) -> None:
        self.charge = charge
        self._tx = tx
        self._key = key = (tx.workspace, _name(charge, enforced))
        ends = tx.sql.rows(_LAST_AND_FIRST, *key * 3)
        self._last, total, self._last_kept, self._last_clock, self._first, before = ends[0] if ends else _UNSPENT
        self._clock = tx.sql.clock() if self._last > tx.now + _SKEW else None
        elapsed = self._clock - self._last_clock if self._clock and self._last_clock else 0
        self._at = max(tx.now, self._last + max(1, elapsed))
        self._window = None if charge.window is None else int(min(charge.window, 1e11) * 1e6)
        self.used = self._total = Decimal(total)
        if self._window is not None:
            oldest = self._at - self._window
            if self._first is not None and self._first < oldest:
                before = tx.sql.value(_FIRST_SINCE, *key, oldest) or total
            self.used = EXACT.subtract(self._total, Decimal(before))
            if self._clock is not None:  # Spends from before the clock jumped forward are still in the window.
                [(start, end)] = tx.sql.rows(_ENDS_BETWEEN, *(*key, tx.now - self._window, min(tx.now, oldest)) * 2)
                self.used = EXACT.add(self.used, EXACT.subtract(Decimal(end or 0), Decimal(start or 0)))

    def keep_up(self) -> None:
        """Note a clock that has gone back, or a window that has grown, even if nothing is then spent."""
        sql, where, kept = self._tx.sql, "WHERE workspace = ? AND counter = ?", self._kept
        if self._clock is not None and not 0 < (self._last_clock or 0) <= self._clock:
            sql.run(f"UPDATE spends SET clock = ? {where} AND at = ?", self._clock, *self._key, self._last)
        if self._first is not None and kept != self._last_kept and not 0 < (kept or 0) < (self._last_kept or 0):
            sql.run(f"UPDATE spends SET expires = at + ? {where}", kept, *self._key)

    def spend(self) -> None:
        """An amount that cannot be read, which a person has let through, may have been the whole budget."""
        amount = self.charge.limit if self.charge.amount is None else self.charge.amount
        sql, total = self._tx.sql, EXACT.add(self._total, amount)
        if self._window is not None and self._first is not None and self._first < self._at - self._window:
            sql.run(f"DELETE {_SPENDS} AND at < ?", *self._key, min(self._at, cautious_now()) - self._window)
        kept = self._kept
        row = (*self._key, self._at, str(self._total), str(total), kept and self._at + kept, self._clock)
        sql.run("INSERT INTO spends VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
        self.used = EXACT.add(self.used, amount)

    @property
    def _kept(self) -> int | None:
        """Agents and workspaces are few, so their spends are kept in case an edit lengthens the window."""
        if self._window is None:
            return None
        is_shared = ',"agent",' in self._key[1] or self._key[1].endswith(',"workspace",null]')
        return max(self._window, KEPT_IDLE if is_shared else 1)


def scope_of(name: str) -> tuple[str, str] | None:
    """Give ("session", its id) or ("chain", its id), if the counter with this stored name ends with one."""
    counter = name.partition(" ")[2]
    if not counter.startswith("["):
        return "session", counter.rpartition(" ")[2]
    kind, _, per, *_, owner = msgspec.json.decode(counter)
    if kind == "grant" or per == "chain":
        return "chain", owner
    return ("session", owner.partition("\n")[2]) if per == "session" else None


def spent(tx: Transaction, charges: Iterable[Charge]) -> list[tuple[Charge, bool]]:
    """Give the counters that have been spent from, and whether that was while enforcing."""
    named = {_name(charge, enforced): (charge, enforced) for charge in charges for enforced in (True, False)}
    find = "SELECT DISTINCT counter FROM spends WHERE workspace = ? AND counter IN "
    return [named[name] for (name,) in tx.sql.rows_among(find, tx.workspace, among=list(named))]


def _name(charge: Charge, enforced: bool) -> str:
    return ("enforced " if enforced else "observed ") + charge.counter
