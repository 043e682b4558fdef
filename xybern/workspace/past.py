"""The ledger as a stream of calls, oldest first, in memory that does not grow with it."""

from collections.abc import Iterator

from xybern.model.agents import TOOL_CHANGED
from xybern.model.past import PastCall, Progress
from xybern.model.record import Content, Record, read_record
from xybern.workspace import records
from xybern.workspace.chains import Paths
from xybern.workspace.transaction import Transaction

_PAGE = 256  # a record may hold 1 MiB
_MOST_CHAINS = 2000  # remembered; any other is looked up again
_NOT_THE_CHARTERS = frozenset(
    {"killed", "revoked", "self-protection", "unavailable", "invalid-arguments", "no-charter", TOOL_CHANGED}
)

_ERASED = Content()


def calls(tx: Transaction, after: str | None, progress: Progress | None) -> Iterator[PastCall]:
    """Each call whose record's id comes after `after`, once, without those that were stopped whatever the Charter."""
    prompts: dict[str | None, str | None] = {}
    paths: dict[str | None, Paths] = {}
    for page in _pages(tx, after or "", progress):
        if len(prompts) > _MOST_CHAINS:
            prompts, paths = {}, {}
        for _, envelope, sealed in page:
            record = read_record(envelope)
            if record.verdict is None:
                continue
            content, chain = _ERASED if sealed is None else records.read_content(sealed), record.chain
            if record.step == 1:
                prompts[chain] = content.prompt
            elif chain not in prompts:
                prompts[chain] = records.prompt_of(tx, chain)
                paths[chain] = Paths(records.handoffs(tx, chain or ""))
            if records.hands_over(record):
                paths.setdefault(chain, Paths()).add(record)

            permitted = True if record.verdict == "allow" and not record.escalation_id else _was_approved(tx, record)
            if permitted is not None:
                hops = paths[chain].hops.get(record.handoff_id, ()) if record.handoff_id and chain in paths else ()
                arguments = None if content.arguments == _ERASED.arguments else content.arguments
                yield PastCall(record, arguments, prompts[chain], hops, permitted)


def _pages(tx: Transaction, after: str, progress: Progress | None) -> Iterator[list[tuple[str, bytes, bytes | None]]]:
    later = "FROM ledger WHERE workspace = ? AND id > ?"
    done, total = 0, tx.sql.value(f"SELECT count(*) {later}", tx.workspace, after) if progress else 0
    while page := tx.sql.rows(f"SELECT id, envelope, content {later} ORDER BY id LIMIT {_PAGE}", tx.workspace, after):
        yield page
        after, done = page[-1][0], done + len(page)
        if progress:
            progress(done, total)


def _was_approved(tx: Transaction, record: Record) -> bool | None:
    """None if the record is a later one of a held call, or its verdict was none of the Charter's doing."""
    reason = record.reason or ""
    over_limit = record.rule == "limits" and reason.startswith("The arguments are over")  # a rule may have this id too
    if over_limit or record.rule in _NOT_THE_CHARTERS or reason.startswith("Nobody answered esc_"):
        return None
    if record.escalation_id is None:
        return False
    find = "SELECT decision, status FROM escalations WHERE workspace = ? AND id = ?"
    opened_by, status = tx.sql.row(find, tx.workspace, record.escalation_id) or (None, None)
    return status in ("approved", "spent") if opened_by == record.id else None
