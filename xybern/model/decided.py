"""This module holds a request that has been decided, and the record of it."""

from datetime import UTC, datetime
from decimal import Decimal

from msgspec import Struct

from xybern.decision import Decision, Verdict
from xybern.model.evaluation import Evaluation
from xybern.model.record import Entry, Record
from xybern.model.request import Context, Request


class Usage(Struct, frozen=True, gc=False):
    """This says how much of one budget or grant has been used."""

    used: Decimal
    limit: Decimal

    def __str__(self) -> str:
        return f"{self.used:f} of {self.limit:f} used"


class Decided(Struct, eq=False):
    request: Request
    context: Context
    evaluation: Evaluation  # Shared state may have made the record's verdict differ from this one.
    entry: Entry
    usage: Usage | str | None = None  # It is of the tightest limit. A server sends it as text.
    _decision: Decision | None = None

    @property
    def verdict(self) -> Verdict:
        return self.entry.record.verdict or "block"

    @property
    def decision(self) -> Decision:
        """This is the public form. It is built only when somebody looks."""
        if self._decision is None:
            self._decision = self.entry.decision(None if self.usage is None else str(self.usage))
        return self._decision


def entry_of(request: Request, verdict: Evaluation, escalation_id: str | None = None) -> Entry:
    record = Record(
        request.id,
        datetime.fromtimestamp(request.time, UTC),
        "action" if request.target is None else "handoff",
        request.agent,
        request.action,
        verdict.verdict,
        verdict.rule,
        verdict.reason,
        request.enforced,
        request.session,
        request.chain,
        request.step,
        request.target,
        request.user,
    )
    record.escalation_id, record.trace_id = escalation_id, request.trace_id
    if request.hops:
        *earlier, last = request.hops
        record.on_behalf_of, record.handoff_id = last.source, last.id
        if request.target is not None:
            record.other_handoffs = tuple(hop.id for hop in earlier)
    if (sender := request.sender) is not None:
        record.sender, record.signature, record.basis = sender.key.principal, sender.signature, sender.basis
    return Entry(record, request.content)
