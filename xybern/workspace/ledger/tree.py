"""The stored ledger is its rows, the Merkle tree over them, and the signed checkpoint at its head."""

from collections.abc import Sequence

from xybern.ledger.checkpoint import Checkpoint
from xybern.ledger.merkle import Frontier, leaf_hash, node_hash, root_of, split
from xybern.model.names import action_key, agent_key
from xybern.model.record import Entry, Record, read_record, to_json
from xybern.workspace.storage.secrets import SigningKey
from xybern.workspace.storage.store import Row, placeholders
from xybern.workspace.storage.transaction import Transaction

LOWEST_STORED = 8  # Lower nodes are recomputed from at most 256 leaves.
COPIED = ("id", "kind", "agent", "action", "verdict", "chain", "session", "sender", "outcome", "result_filtered")
_LEDGER = f"ledger (workspace, position, leaf, envelope, content, {', '.join(COPIED)})"


def copies(r: Record) -> Row:
    """Give what the columns in `COPIED` repeat of an envelope, to search by."""
    agent, action = r.agent and agent_key(r.agent), r.action and action_key(r.action)
    return r.id, r.kind, agent, action, r.verdict, r.chain, r.session, r.sender, r.outcome, int(r.result_filtered)


def append(tx: Transaction, entries: Sequence[Entry]) -> None:
    tree, key = _signed_frontier(tx)
    rows, leaves = [], []
    for position, entry in enumerate(entries, tree.size):
        content, record = entry.seal(), entry.record
        envelope = to_json(record)
        leaf = leaf_hash(envelope)
        leaves.append(leaf)
        rows.append((tx.workspace, position, leaf, envelope, content, *copies(record)))
    tx.sql.insert(_LEDGER, rows)
    tx.sql.insert("nodes", [(tx.workspace, *node) for node in tree.extend(leaves, LOWEST_STORED)])
    tx.sql.insert(
        "heads",
        [(tx.workspace, tree.size, tree.packed(), (tx.next_key or key).sign_checkpoint(_checkpoint_of(tx, tree)))],
        "ON CONFLICT (workspace) DO UPDATE"
        " SET size = excluded.size, frontier = excluded.frontier, checkpoint = excluded.checkpoint",
    )


def size(tx: Transaction) -> int:
    return int(tx.sql.value("SELECT size FROM heads WHERE workspace = ?", tx.workspace) or 0)


def checkpoint(tx: Transaction) -> str:
    """Give the signed note that covers every record so far."""
    note: str | None = tx.sql.value("SELECT checkpoint FROM heads WHERE workspace = ?", tx.workspace)
    return note or signing_key(tx).sign_checkpoint(_checkpoint_of(tx, Frontier()))


def subtree(tx: Transaction, start: int, end: int) -> bytes:
    """Give the root over the records from `start` up to `end`, as proofs ask for it."""
    length = end - start
    if length < 1 << LOWEST_STORED:
        find = "SELECT leaf FROM ledger WHERE workspace = ? AND position >= ? AND position < ? ORDER BY position"
        return root_of(leaf for (leaf,) in tx.sql.rows(find, tx.workspace, start, end))
    if length.bit_count() == 1:
        find = "SELECT hash FROM nodes WHERE workspace = ? AND height = ? AND position = ?"
        return bytes(tx.sql.value(find, tx.workspace, length.bit_length() - 1, start // length))
    middle = split(start, end)
    return node_hash(subtree(tx, start, middle), subtree(tx, middle, end))


def signing_key(tx: Transaction) -> SigningKey:
    return _signed_frontier(tx)[1]


def changes(tx: Transaction, actions: Sequence[str], start: int = 0) -> list[tuple[int, Record, bytes | None]]:
    """Give the position, envelope and content of these actions' administrative records, from `start` on."""
    find = "SELECT position, envelope, content FROM ledger WHERE workspace = ? AND agent IS NULL AND action IN "
    # `+ 0` keeps the search on the index of actions.
    rows = tx.sql.rows(f"{find}{placeholders(actions)} AND position + 0 >= ?", tx.workspace, *actions, start)
    return [(position, read_record(envelope), content) for position, envelope, content in sorted(rows)]


def _signed_frontier(tx: Transaction) -> tuple[Frontier, SigningKey]:
    """Give the tree as it was last signed. Extending any other would lend our signature to someone's edit."""
    head = tx.sql.row("SELECT size, frontier, checkpoint FROM heads WHERE workspace = ?", tx.workspace)
    if head is None:
        return Frontier(), tx.secrets.keys[0]
    tree = Frontier(head[0], head[1])
    return tree, tx.secrets.key_that_signed(_checkpoint_of(tx, tree), head[2])


def _checkpoint_of(tx: Transaction, tree: Frontier) -> Checkpoint:
    return Checkpoint(tx.secrets.origin, tree.size, tree.root())
