"""These values show the ledger as an auditor sees it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from xybern.util.text import counted, duration

How = Literal["changed", "missing", "inserted", "reordered", "cut short", "rewritten", "unsigned"]

# A verifier must understand administrative records with these actions.
ENROL, ERASE, EXPIRE, ROTATE = "agent.enrol", "ledger.erase", "ledger.expire", "ledger.rotate"


class RetiredKey(Struct):
    key: str
    retired: datetime


class LedgerHead(Struct):
    key: str  # This key signs now.
    retired_keys: list[RetiredKey]  # The oldest comes first.
    checkpoint: str
    records: int
    retention: float | None  # Arguments and prompts are kept for this many seconds, or with None for ever.


class ExportPage(Struct):
    text: str  # It holds whole lines.
    next: int  # This is the position to go on from.


class Flaw(Struct):
    """This is the first thing that is not as it was signed."""

    how: How
    message: str
    position: int | None = None
    id: str | None = None


class Verification(Struct):
    """The counts are those of an intact ledger."""

    flaw: Flaw | None = None
    records: int = 0
    signatures: int = 0  # This counts agents' signatures.
    erased: int = 0
    proves: str | None = None  # A receipt proves this one record, and nothing of the rest of the ledger.

    @property
    def summary(self) -> str:
        if self.flaw is not None:
            return f"Failed ({self.flaw.how}): {self.flaw.message}"
        counts = [f"{counted(self.records, 'record')} verified"]
        counts += [f"{self.signatures:,} signed by agents"] if self.signatures else []
        counts += [f"{self.erased:,} with content erased on record"] if self.erased else []
        intact = "The ledger is intact" if self.proves is None else f"The receipt for {self.proves} is intact"
        return f"{intact}: {', '.join(counts)}."


def retention_in_words(seconds: float | None) -> str:
    return "for ever" if seconds is None else f"for {duration(seconds)}"
