"""This module says how much of each budget and grant is used, for people to read."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from xybern.charter import Charter
from xybern.charter.entries import OWNERS, Budget, Grant
from xybern.decision import Decision
from xybern.model.access import ApiKey
from xybern.model.admin import LogQuery
from xybern.model.evaluation import Charge
from xybern.model.names import time_of
from xybern.model.request import Hop, Request, Sender
from xybern.workspace.ledger import records
from xybern.workspace.state import counters
from xybern.workspace.state.chains import Paths
from xybern.workspace.storage.transaction import Transaction

_RECENT = 200  # Users, sessions and chains are taken from this many decisions.
_LONGEST_READ = 32_000  # A call with more bytes of content is counted as if it were redacted.
_MAX_ASKED, _MAX_READ = 4000, 200  # These count counters.


class BudgetUse(NamedTuple):
    budget: Budget
    owner: str | None
    used: Decimal
    enforced: bool
    is_partial: bool = False  # Some observed calls were redacted, are too large, or lie too far back to be read.

    @property
    def share(self) -> float:
        return float(self.used / self.budget.limit) if self.budget.limit else 1.0


class GrantUse(NamedTuple):
    grant: Grant
    used: Decimal | None  # This is None if it has no `max_actions`.


def of_budgets(tx: Transaction, charter: Charter, keys: Iterable[ApiKey]) -> list[BudgetUse]:
    """Give the use of the workspace's budgets and of those who acted lately, fullest first."""
    if not charter.contents.budgets:
        return []
    senders = {key.principal: Sender(key) for key in keys}  # A session is known by its id and by its key.
    entries = list(map(records.read_entry, records.rows_of(tx, LogQuery(newest_first=True), _LONGEST_READ)))
    latest = [(d := entry.decision(), _request_of(d, senders.get(entry.record.sender or ""))) for entry in entries]
    recent = latest[:_RECENT]
    callers = [request for _, request in recent]
    find = "SELECT name FROM agents WHERE workspace = ? ORDER BY last_seen DESC"
    callers += [Request(name, "", {}) for (name,) in tx.sql.rows(find, tx.workspace)]
    owners = {per: {owner_of(caller): caller for caller in callers} for per, owner_of in OWNERS.items()}
    each = max(1, _MAX_ASKED // len(charter.contents.budgets))
    asked: dict[Charge, tuple[Budget, str | None]] = {
        budget.charge(caller): (budget, caller.session if budget.per == "session" else owner)
        for budget in charter.contents.budgets
        for owner, caller in list(owners.get(budget.per, {}).items())[:each]
    }
    for budget in charter.contents.budgets:
        for caller in callers[: min(each, len(recent))] if budget.per_path else ():
            if budget.per_path and len(values := budget.per_path.elements(caller)) == 1 and values[0] is not None:
                asked[replace(budget.charges(caller)[0], amount=None, reason="")] = budget, str(values[0])
    uses = {
        (charge, enforced): BudgetUse(*asked[charge], counters.Counter(tx, charge, enforced).used, enforced)
        for charge, enforced in counters.spent(tx, asked)[:_MAX_READ]
    }
    observed = _observed(tx, charter, latest, Paths())
    for charge in (charge for charge in asked if charge.counter in observed):
        amounts, stored = observed[charge.counter], uses.get((charge, False))
        used = sum(filter(None, amounts), Decimal(0))
        if stored is None or used > stored.used:
            is_cut = len(latest) == records.MAX_PAGE and _still_counts(tx, latest[-1][0], charge)
            uses[charge, False] = BudgetUse(*asked[charge], used, False, is_cut or None in amounts)
    return sorted((use for use in uses.values() if use.used or use.is_partial), key=lambda use: -use.share)


def of_grants(tx: Transaction, charter: Charter, handoffs: list[Decision]) -> dict[str | None, list[GrantUse]]:
    """Give the use of the grants of each of these hand-offs, which are of one chain."""
    chain = handoffs[0].chain or "" if handoffs else ""
    steps = [] if all(handoff.enforced for handoff in handoffs) else records.decisions(tx, LogQuery(chain=chain))
    paths = Paths(records.handoffs(tx, chain) if steps else ())
    observed = _observed(tx, charter, [(step, _request_of(step)) for step in steps], paths)

    def use_of(grant: Grant, hop: Hop, enforced: bool) -> GrantUse:
        if (charge := grant.charge(Request(hop.target, "", {}, chain=chain), hop)) is None:
            return GrantUse(grant, None)
        reported = Decimal(0 if enforced else len(observed.get(charge.counter, ())))
        return GrantUse(grant, max(reported, counters.Counter(tx, charge, enforced).used))

    hops = {Hop(h.id or "", h.agent or "", h.target or "", 0): bool(h.enforced) for h in handoffs}
    return {
        hop.id: [use_of(grant, hop, enforced) for grant in charter.routes.between(hop.source, hop.target).grants]
        for hop, enforced in hops.items()
    }


def _observed(
    tx: Transaction, charter: Charter, decisions: list[tuple[Decision, Request]], paths: Paths
) -> dict[str, list[Decimal | None]]:
    """Give what these decisions took from each counter. A process that observes keeps its counters to itself."""
    amounts = defaultdict(list)
    for d, request in decisions:
        if d.verdict == "allow" and not d.enforced:
            request = replace(request, hops=paths.hops.get(d.handoff_id or "", ()))
            for charge in charter.charges_and_marks(request)[0]:
                if _still_counts(tx, d, charge):
                    amounts[charge.counter].append(charge.amount)
    return amounts


def _still_counts(tx: Transaction, decision: Decision, charge: Charge) -> bool:
    return charge.window is None or tx.now / 1e6 - time_of(decision.id or "").timestamp() < charge.window


def _request_of(d: Decision, sender: Sender | None = None) -> Request:
    request = Request(d.agent or "", d.action or "", d.arguments or {}, session=d.session or "", chain=d.chain or "")
    return replace(request, user=d.user, target=d.target, sender=sender)
