"""This is the Merkle tree of RFC 9162, section 2.1."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

HASH_SIZE = 32

Subtree = Callable[[int, int], bytes]  # This gives the root of the leaves from `start` up to `end`.


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """A growing tree is held as the roots of its full subtrees, largest first: one for each set bit of its size."""

    def __init__(self, size: int = 0, packed: bytes = b"") -> None:
        self.size = size
        self._peaks = [packed[start : start + HASH_SIZE] for start in range(0, len(packed), HASH_SIZE)]

    def extend(self, leaves: Iterable[bytes], keep_from: int = 64) -> list[tuple[int, int, bytes]]:
        """Add leaf hashes. Returns the nodes completed at height `keep_from` or above: height, position, hash."""
        level, start, height = list(leaves), self.size, 0
        self.size += len(level)
        unpaired, completed = [], []
        while level:
            if start & 1:
                level.insert(0, self._peaks.pop())
            if len(level) & 1:
                unpaired.append(level.pop())
            level, start, height = list(map(node_hash, level[::2], level[1::2])), start >> 1, height + 1
            if height >= keep_from:
                completed += [(height, position, node) for position, node in enumerate(level, start)]
        self._peaks += reversed(unpaired)
        return completed

    def root(self) -> bytes:
        if not self._peaks:
            return sha256().digest()
        root = self._peaks[-1]
        for peak in reversed(self._peaks[:-1]):
            root = node_hash(peak, root)
        return root

    def packed(self) -> bytes:
        return b"".join(self._peaks)


def root_of(leaves: Iterable[bytes]) -> bytes:
    tree = Frontier()
    tree.extend(leaves)
    return tree.root()


def split(start: int, end: int) -> int:
    """Say where a subtree of two or more leaves divides: after the greatest power of two below its size."""
    return start + (1 << (end - start - 1).bit_length() - 1)


def inclusion_proof(index: int, size: int, subtree: Subtree) -> list[bytes]:
    proof, start, end = [], 0, size
    while end - start > 1:
        middle = split(start, end)
        if index < middle:
            proof.append(subtree(middle, end))
            end = middle
        else:
            proof.append(subtree(start, middle))
            start = middle
    return proof[::-1]


def consistency_proof(old_size: int, size: int, subtree: Subtree) -> list[bytes]:
    proof, start, end = [], 0, size
    while end != old_size:
        middle = split(start, end)
        if old_size <= middle:
            proof.append(subtree(middle, end))
            end = middle
        else:
            proof.append(subtree(start, middle))
            start = middle
    if start:
        proof.append(subtree(start, end))
    return proof[::-1]


def verify_inclusion(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    if len(leaf) != HASH_SIZE or not 0 <= index < size:
        return False
    roots = _climb(leaf, index, size - 1, proof)
    return roots is not None and roots[1] == root


def verify_consistency(old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
    if not 0 < old_size <= size:
        return False
    if old_size == size or not proof:
        return old_size == size and not proof and old_root == root
    path = [old_root, *proof] if old_size.bit_count() == 1 else proof
    position, last = old_size - 1, size - 1
    while position & 1:
        position, last = position >> 1, last >> 1
    return _climb(path[0], position, last, path[1:]) == (old_root, root)


def _climb(node: bytes, position: int, last: int, path: Sequence[bytes]) -> tuple[bytes, bytes] | None:
    """Follow a path to the top, and give the roots of the tree that ends with `node` and of the whole tree."""
    prefix = whole = node
    for sibling in path:
        if last == 0:
            return None
        if position & 1 or position == last:
            prefix, whole = node_hash(sibling, prefix), node_hash(sibling, whole)
            while position and not position & 1:
                position, last = position >> 1, last >> 1
        else:
            whole = node_hash(whole, sibling)
        position, last = position >> 1, last >> 1
    return (prefix, whole) if last == 0 else None
