"""Looking back over the ledger: past calls, a Charter drafted from them, and what another would change."""

from collections.abc import Callable

from msgspec import Raw, Struct

from xybern.decision import Decision
from xybern.model.evaluation import Verdict
from xybern.model.record import Record
from xybern.model.request import Hop

Progress = Callable[[int, int], None]  # told how many records have been read, and how many there are


class PastCall(Struct, gc=False):
    """One action or hand-off that a Charter judged, however many records it left."""

    record: Record  # its first, so a call that was held says `escalate`
    arguments: Raw | None  # masked JSON; None where the ledger has only a hash
    prompt: str | None
    hops: tuple[Hop, ...] = ()
    permitted: bool = True  # allowed outright, or approved by a person


class Draft(Struct):
    text: str  # a Charter
    calls: int  # that it was learned from
    hashed: int  # of those, how many had no arguments to learn from
    gaps: list[str]  # what could not be learned, in sentences
    irreversible: list[str]  # tools that it allows, and that a person should decide on


class Example(Struct):
    decision: Decision  # as it was
    reason: str  # that it would now be given


class Change(Struct):
    """The past decisions that one rule would move from one verdict to another."""

    rule: str
    was: Verdict
    now: Verdict
    count: int
    examples: list[Example]


class Replay(Struct):
    """The counts add up to `total`."""

    total: int = 0
    unchanged: int = 0
    changed: int = 0
    hashed: int = 0  # cannot be replayed: a rule reads arguments of which the ledger has only a hash
    masked: int = 0  # cannot be replayed: a rule reads a credential
    changes: list[Change] = []  # largest first
