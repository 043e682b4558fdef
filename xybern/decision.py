"""A decision is the answer as programs, `xybern log` and the dashboard see it."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

Verdict = Literal["allow", "escalate", "block", "terminate"]
Outcome = Literal["ran", "failed"]


class Decision(Struct, frozen=True):
    """A decision is a verdict and its reason. `Charter.decide` fills in only the first three fields."""

    verdict: Verdict
    rule: str
    reason: str
    id: str | None = None
    time: datetime | None = None
    kind: str | None = None
    agent: str | None = None
    action: str | None = None
    target: str | None = None
    arguments: dict[str, Any] | None = None  # Credentials are masked.
    arguments_sha256: str | None = None
    enforced: bool | None = None
    session: str | None = None
    chain: str | None = None
    step: int | None = None
    on_behalf_of: str | None = None
    user: str | None = None
    outcome: Outcome | None = None
    result_filtered: bool = False  # `results` masked or shortened what the tool returned, or would have.
    escalation_id: str | None = None
    handoff_id: str | None = None  # That decision handed this agent the work.
    usage: str | None = None  # This describes the tightest budget or grant, as in "1 of 3 used".
    basis: str | None = None  # See `Record.basis`.
    trace_id: str | None = None
