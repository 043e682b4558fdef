"""This part of the admin API hands out evidence and looks after the ledger. It loads each module when used."""

from xybern.model.evidence import ExportPage, LedgerHead, Verification
from xybern.model.replay import Progress
from xybern.workspace.audit import erasure
from xybern.workspace.workspace import Workspace

_SWEEP_AT_ONCE = 20.0  # What is left after this many seconds is erased in the background.


class LedgerAdmin:
    workspace: Workspace
    person: str
    progress: Progress | None

    def ledger_head(self) -> LedgerHead:
        from xybern.workspace.audit import evidence

        with self.workspace.reading() as tx:
            return evidence.head(tx)

    def export_page(self, start: int, size: int) -> ExportPage:
        from xybern.workspace.audit import evidence

        with self.workspace.reading() as tx:
            return evidence.export_page(tx, start, size)

    def receipt(self, id: str, checkpoint: str | None) -> str:
        from xybern.workspace.audit import evidence

        with self.workspace.reading() as tx:
            return evidence.receipt_for(tx, id, checkpoint)

    def consistency(self, earlier_size: int, size: int) -> list[bytes]:
        from xybern.workspace.audit import evidence

        with self.workspace.reading() as tx:
            return evidence.consistency(tx, earlier_size, size)

    def verify_ledger(self) -> Verification:
        from xybern.workspace.audit import verification

        with self.workspace.reading() as tx:
            return verification.verify(tx, self.progress)

    def erase(self, id: str) -> list[str]:
        return erasure.erase(self.workspace, id, self.person)

    def retain(self, seconds: float | None) -> None:
        with self.workspace.writing() as tx:
            erasure.retain(tx, seconds, self.person)
        erasure.expire(self.workspace, _SWEEP_AT_ONCE)

    def rotate_agent(self, agent: str) -> int:
        from xybern.workspace.audit import rotation

        with self.workspace.writing() as tx:
            return rotation.retire_agent(tx, agent, self.person)
