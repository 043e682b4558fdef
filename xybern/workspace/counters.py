"""Counting against budgets and grants. Each spend stores a running total, so a check reads no more than three rows."""

from collections.abc import Iterable
from decimal import Context, Decimal

from xybern.model.match import Charge
from xybern.workspace.transaction import Transaction

_EXACT = Context(prec=200)
_SPENDS = "FROM spends WHERE workspace = ? AND counter = ?"
_LAST_AND_FIRST = (
    f"SELECT at, total_after, (SELECT min(at) {_SPENDS}), (SELECT total_before {_SPENDS} ORDER BY at LIMIT 1)"
    f" {_SPENDS} ORDER BY at DESC LIMIT 1"
)
_FIRST_SINCE = f"SELECT total_before {_SPENDS} AND at >= ? ORDER BY at LIMIT 1"


class Counter:
    """Where one charge stands, and the means to spend it."""

    def __init__(self, tx: Transaction, charge: Charge, enforced: bool) -> None:
        self.charge = charge
        self._tx = tx
        self._key = key = (tx.workspace, _name(charge, enforced))
        ends = tx.sql.rows(_LAST_AND_FIRST, *key * 3)
        last, total, first, before = ends[0] if ends else (0, 0, None, 0)
        self._at = max(tx.now, last + 1)  # a clock set back refills nothing
        self.used = self._total = Decimal(total)
        self._oldest = self._at if charge.window is None else max(0, self._at - int(charge.window * 1e6))
        self._has_stale = first is not None and first < self._oldest
        if charge.window is not None:
            if self._has_stale:
                before = tx.sql.value(_FIRST_SINCE, *key, self._oldest) or total
            self.used = _EXACT.subtract(self._total, Decimal(before))

    @property
    def would_go_over(self) -> bool:
        return self.charge.amount is None or _EXACT.add(self.used, self.charge.amount) > self.charge.limit

    @property
    def usage(self) -> str:
        return f"{self.used:f} of {self.charge.limit:f} used"

    def spend(self) -> None:
        """An amount that cannot be read, which a person has let through, may have been the whole budget."""
        amount = self.charge.limit if self.charge.amount is None else self.charge.amount
        sql, total = self._tx.sql, _EXACT.add(self._total, amount)
        if self._has_stale:
            sql.run(f"DELETE {_SPENDS} AND at < ?", *self._key, self._oldest)
        sql.run("INSERT INTO spends VALUES (?, ?, ?, ?, ?)", *self._key, self._at, str(self._total), str(total))
        self.used = _EXACT.add(self.used, amount)


def spent(tx: Transaction, charges: Iterable[Charge]) -> list[tuple[Charge, bool]]:
    """Those that anything has been counted against, and whether that was while enforcing."""
    named = {_name(charge, enforced): (charge, enforced) for charge in charges for enforced in (True, False)}
    find = "SELECT DISTINCT counter FROM spends WHERE workspace = ? AND counter IN "
    return [named[name] for (name,) in tx.sql.rows_among(find, tx.workspace, among=list(named))]


def _name(charge: Charge, enforced: bool) -> str:
    return ("enforced " if enforced else "observed ") + charge.counter
