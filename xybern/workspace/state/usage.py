"""This module says how much of each budget and grant is used, for people to read."""

from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from xybern.charter import Charter
from xybern.charter.entries import OWNERS, Budget, Grant
from xybern.decision import Decision
from xybern.model.admin import LogQuery
from xybern.model.evaluation import Charge
from xybern.model.request import Hop, Request
from xybern.workspace.ledger import records
from xybern.workspace.state import counters
from xybern.workspace.storage.transaction import Transaction

_RECENT = 200  # Users, sessions and chains are taken from this many decisions.
_MAX_ASKED, _MAX_READ = 4000, 200  # These count counters.


class BudgetUse(NamedTuple):
    budget: Budget
    owner: str | None
    used: Decimal
    enforced: bool

    @property
    def share(self) -> float:
        return float(self.used / self.budget.limit) if self.budget.limit else 1.0


class GrantUse(NamedTuple):
    grant: Grant
    used: Decimal | None  # This is None if it has no `max_actions`.


def of_budgets(tx: Transaction, charter: Charter) -> list[BudgetUse]:
    """Give the use of the workspace's budgets and of those who acted lately, fullest first."""
    if not charter.contents.budgets:
        return []
    recent = records.decisions(tx, LogQuery(newest_first=True, limit=_RECENT))
    callers = [
        Request(d.agent or "", "", d.arguments or {}, session=d.session or "", chain=d.chain or "", user=d.user)
        for d in recent
    ]
    find = "SELECT name FROM agents WHERE workspace = ? ORDER BY last_seen DESC"
    callers += [Request(name, "", {}) for (name,) in tx.sql.rows(find, tx.workspace)]
    owners = {per: {owner_of(caller): caller for caller in callers} for per, owner_of in OWNERS.items()}
    each = max(1, _MAX_ASKED // len(charter.contents.budgets))
    asked: dict[Charge, tuple[Budget, str | None]] = {
        budget.charge(caller): (budget, owner)
        for budget in charter.contents.budgets
        for owner, caller in list(owners.get(budget.per, {}).items())[:each]
    }
    for budget in charter.contents.budgets:
        for caller in callers[: min(each, len(recent))] if budget.per_path else ():
            if budget.per_path and len(values := budget.per_path.elements(caller)) == 1 and values[0] is not None:
                asked[replace(budget.charges(caller)[0], amount=None, reason="")] = budget, str(values[0])
    uses = [
        BudgetUse(*asked[charge], counters.Counter(tx, charge, enforced).used, enforced)
        for charge, enforced in counters.spent(tx, asked)[:_MAX_READ]
    ]
    return sorted((use for use in uses if use.used), key=lambda use: -use.share)


def of_grants(tx: Transaction, charter: Charter, handoff: Decision) -> list[GrantUse]:
    hop = Hop(handoff.id or "", handoff.agent or "", handoff.target or "", 0)
    request = Request(hop.target, "", {}, chain=handoff.chain or "")
    charges = [(grant, grant.charge(request, hop)) for grant in charter.routes.between(hop.source, hop.target).grants]
    return [
        GrantUse(grant, counters.Counter(tx, charge, bool(handoff.enforced)).used if charge else None)
        for grant, charge in charges
    ]
