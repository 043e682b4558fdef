"""These values describe past calls, a Charter drafted from them, and what another Charter would change."""

from collections.abc import Callable

from msgspec import Raw, Struct

from xybern.decision import Decision
from xybern.model.evaluation import STRICTNESS, Verdict
from xybern.model.inputs import NO_INPUTS, Inputs
from xybern.model.origins import ValueOrigin
from xybern.model.record import Record
from xybern.model.request import Hop

Progress = Callable[[int, int], None]  # It is told how many records have been read, and how many there are.


class PastCall(Struct, gc=False):
    """This is one action or hand-off that a Charter judged, however many records it left."""

    record: Record  # This is its first record, so a call that was held says `escalate`.
    arguments: Raw | None  # This is masked JSON, or None if the ledger has only a hash.
    prompt: str | None
    hops: tuple[Hop, ...] = ()
    permitted: bool = True  # It was allowed outright, or approved by a person.
    origins: dict[str, ValueOrigin] | None = None  # These are by value, or None if none were recorded.
    inputs: Inputs = NO_INPUTS


class Draft(Struct):
    text: str  # This is the Charter.
    calls: int  # It was learned from this many calls.
    hashed: int  # This many of them had no arguments to learn from.
    gaps: list[str]  # These sentences say what could not be learned.
    irreversible: list[str]  # It allows these tools, which a person should decide on.


class Example(Struct):
    decision: Decision  # This is the original decision.
    reason: str  # It would now be given this reason.


class Change(Struct):
    """These are the past decisions that one rule would move from one verdict to another."""

    rule: str
    was: Verdict
    now: Verdict
    count: int
    examples: list[Example]

    @property
    def loosens(self) -> bool:
        return STRICTNESS[self.now] < STRICTNESS[self.was]


class Replay(Struct):
    """The counts add up to `total`."""

    total: int = 0
    unchanged: int = 0
    changed: int = 0
    hashed: int = 0  # These cannot be replayed, since a rule reads arguments that were only hashed.
    masked: int = 0  # These cannot be replayed, since a rule reads a credential.
    changes: list[Change] = []  # The largest comes first.
    untraced: int = 0  # These cannot be replayed, since a rule reads results or a judge's answer that was not kept.
