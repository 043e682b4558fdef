"""This module reads the ledger as a stream of calls, oldest first, in memory that does not grow with it."""

from collections.abc import Iterator

from msgspec import Struct

from xybern.model.evaluation import BuiltIn
from xybern.model.inputs import inputs_of
from xybern.model.names import MODEL_CALL
from xybern.model.record import MAX_PROMPT, Content, Record, read_record
from xybern.model.replay import PastCall, Progress
from xybern.workspace.ledger import records
from xybern.workspace.state.chains import Paths
from xybern.workspace.storage.transaction import Transaction

_PAGE = 256  # A record may hold 1 MiB.
_MAX_CHAINS = 2000  # Any other chain is looked up again.
_NOT_THE_CHARTERS = frozenset(
    {
        *BuiltIn.STOPS,
        BuiltIn.INVALID_ARGUMENTS,
        BuiltIn.NO_CHARTER,
        BuiltIn.SELF_PROTECTION,
        BuiltIn.TOOL_CHANGED,
        BuiltIn.UNAVAILABLE,
        BuiltIn.UNKNOWN_HANDOFF,
    }
)

_ERASED = Content()


class _SeenChain(Struct, gc=False):
    prompt: str | None = None
    paths: Paths | None = None
    unanswered: dict[int, str] | None = None  # This has the first record of each unanswered call, once it is found.


def calls(tx: Transaction, after: str | None, progress: Progress | None) -> Iterator[PastCall]:
    """Yield each call after the id `after` once, except those that were stopped whatever the Charter."""
    chains: dict[str | None, _SeenChain] = {}
    for page in _pages(tx, after or "", progress):
        if len(chains) > _MAX_CHAINS:
            chains.clear()
        for _, envelope, sealed in page:
            record = read_record(envelope)
            if record.verdict is None:
                continue
            content = _ERASED if sealed is None else records.read_content(sealed)
            chain = chains.get(record.chain)
            if chain is None:
                chain = chains[record.chain] = _SeenChain()
                if record.step != 1:  # Its earlier steps have been passed over, or forgotten.
                    chain.prompt = records.prompt_of(tx, record.chain)
                    chain.paths = Paths(records.handoffs(tx, record.chain or ""))
            if record.step == 1:
                chain.prompt = content.prompt
            elif content.prompt and content.prompt != chain.prompt:
                chain.prompt = f"{chain.prompt or ''}\n\n{content.prompt}".lstrip()[-MAX_PROMPT:]
            if record.target is not None and records.hands_over(record):
                chain.paths = chain.paths or Paths()
                chain.paths.add(record)

            was_allowed = record.verdict == "allow" and not record.escalation_id
            permitted = was_allowed or _was_approved(tx, record, content, chain)
            if permitted is not None and record.action != MODEL_CALL:  # The ledger does not have its tokens.
                hops = chain.paths.hops.get(record.handoff_id, ()) if record.handoff_id and chain.paths else ()
                arguments = None if content.arguments == _ERASED.arguments else content.arguments
                origins = content.origins and {origin.value: origin for origin in content.origins if origin.value}
                yield PastCall(record, arguments, chain.prompt, hops, permitted, origins or None, inputs_of(content))


def _pages(tx: Transaction, after: str, progress: Progress | None) -> Iterator[list[tuple[str, bytes, bytes | None]]]:
    later = "FROM ledger WHERE workspace = ? AND id > ?"
    done, total = 0, tx.sql.value(f"SELECT count(*) {later}", tx.workspace, after) if progress else 0
    while page := tx.sql.rows(f"SELECT id, envelope, content {later} ORDER BY id LIMIT {_PAGE}", tx.workspace, after):
        yield page
        after, done = page[-1][0], done + len(page)
        if progress:
            progress(done, total)


def _was_approved(tx: Transaction, record: Record, content: Content, chain: _SeenChain) -> bool | None:
    """Give None if the record is a later one of a held call, or its verdict was none of the Charter's doing."""
    if record.rule in _NOT_THE_CHARTERS or _was_over_limit(record, content):
        return None
    if record.escalation_id is not None:
        opened_by, status = _escalation(tx, record.escalation_id)
        if status is None:  # It was pruned, so the record that ended the hold speaks for it.
            return None if record.verdict == "escalate" else record.verdict == "allow"
        return status in ("approved", "spent") if opened_by == record.id else None
    if record.enforced and record.verdict == "block":  # An expired hold ends this way.
        if chain.unanswered is None:
            chain.unanswered = _unanswered(tx, record.chain)
        if chain.unanswered.get(_sameness(record, content), record.id) < record.id:
            return None
    return False


def _was_over_limit(record: Record, content: Content) -> bool:
    """A Charter's rule may have the same id. But these arguments were never kept, nor hashed if enforcing."""
    was_kept = content.arguments != _ERASED.arguments or (record.enforced and content.arguments_sha256)
    return record.rule == BuiltIn.LIMITS and record.verdict == "block" and not was_kept


def _escalation(tx: Transaction, id: str) -> tuple[str | None, str | None]:
    find = "SELECT decision, status FROM escalations WHERE workspace = ? AND id = ?"
    return tx.sql.row(find, tx.workspace, id) or (None, None)


def _unanswered(tx: Transaction, chain: str | None) -> dict[int, str]:
    """Expiry is never written down, so an expired hold still has the status that it had then."""
    find = "SELECT envelope, content FROM ledger WHERE workspace = ? AND chain = ? AND verdict = 'escalate'"
    found = {}
    for envelope, sealed in tx.sql.rows(find + " ORDER BY id DESC", tx.workspace, chain):
        record = read_record(envelope)
        if record.escalation_id and _escalation(tx, record.escalation_id)[1] in ("pending", "approved"):
            found[_sameness(record, _ERASED if sealed is None else records.read_content(sealed))] = record.id
    return found


def _sameness(record: Record, content: Content) -> int:
    """Give a value that is equal for the records of one call under one rule."""
    arguments = content.arguments_sha256 or bytes(content.arguments)
    return hash((record.agent, record.action, record.target, record.rule, arguments))
