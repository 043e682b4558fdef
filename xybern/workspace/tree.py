"""The stored ledger: rows, the Merkle tree over them, and the signed checkpoint at its head."""

import hmac
from collections.abc import Sequence

from xybern.ledger.checkpoint import BadEvidence, Checkpoint
from xybern.ledger.merkle import Frontier, leaf_hash, node_hash, root_of, split
from xybern.model.names import action_key, agent_key
from xybern.model.record import Entry, to_json
from xybern.workspace.transaction import Transaction

_LOWEST_STORED = 8  # lower nodes are recomputed from at most 256 leaves
_LEDGER = (
    "ledger (workspace, position, id, kind, agent, action, verdict, chain, session, outcome, result_filtered,"
    " leaf, envelope, content, sender)"
)


def append(tx: Transaction, entries: Sequence[Entry]) -> None:
    if not entries:
        return
    tree = _signed_frontier(tx)
    rows, leaves = [], []
    for position, entry in enumerate(entries, tree.size):
        content, record = entry.seal(), entry.record
        envelope = to_json(record)
        leaf = leaf_hash(envelope)
        leaves.append(leaf)
        rows.append(
            (
                tx.workspace,
                position,
                record.id,
                record.kind,
                record.agent and agent_key(record.agent),
                record.action and action_key(record.action),
                record.verdict,
                record.chain,
                record.session,
                record.outcome,
                int(record.result_filtered),
                leaf,
                envelope,
                content,
                record.sender,
            )
        )
    tx.sql.insert(_LEDGER, rows)
    tx.sql.insert("nodes", [(tx.workspace, *node) for node in tree.extend(leaves, _LOWEST_STORED)])
    tx.sql.insert(
        "heads",
        [(tx.workspace, tree.size, tree.packed(), _sign(tx, tree))],
        "ON CONFLICT (workspace) DO UPDATE"
        " SET size = excluded.size, frontier = excluded.frontier, checkpoint = excluded.checkpoint",
    )


def size(tx: Transaction) -> int:
    return int(tx.sql.value("SELECT size FROM heads WHERE workspace = ?", tx.workspace) or 0)


def checkpoint(tx: Transaction) -> str:
    """The signed note that covers every record so far."""
    note: str | None = tx.sql.value("SELECT checkpoint FROM heads WHERE workspace = ?", tx.workspace)
    return note or _sign(tx, Frontier())


def subtree(tx: Transaction, start: int, end: int) -> bytes:
    """The root over the records from `start` up to `end`, as proofs ask for it."""
    length = end - start
    if length < 1 << _LOWEST_STORED:
        find = "SELECT leaf FROM ledger WHERE workspace = ? AND position >= ? AND position < ? ORDER BY position"
        return root_of(leaf for (leaf,) in tx.sql.rows(find, tx.workspace, start, end))
    if length.bit_count() == 1:
        find = "SELECT hash FROM nodes WHERE workspace = ? AND height = ? AND position = ?"
        return bytes(tx.sql.value(find, tx.workspace, length.bit_length() - 1, start // length))
    middle = split(start, end)
    return node_hash(subtree(tx, start, middle), subtree(tx, middle, end))


def _signed_frontier(tx: Transaction) -> Frontier:
    """The tree as it was last signed. Extending any other would lend our signature to someone's edit."""
    head = tx.sql.row("SELECT size, frontier, checkpoint FROM heads WHERE workspace = ?", tx.workspace)
    if head is None:
        return Frontier()
    tree = Frontier(head[0], head[1])
    if not hmac.compare_digest(_sign(tx, tree).encode(), head[2].encode()):  # Ed25519 signs deterministically
        raise BadEvidence("The ledger's head was not signed with this workspace's key: it was edited, or the key was")
    return tree


def _sign(tx: Transaction, tree: Frontier) -> str:
    return tx.secrets.sign_checkpoint(Checkpoint(tx.secrets.origin, tree.size, tree.root()))
