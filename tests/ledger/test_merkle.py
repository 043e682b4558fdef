import json
import os
from base64 import b64decode
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xybern.ledger import merkle
from xybern.ledger.checkpoint import BadEvidence, Checkpoint, open_checkpoint, verifier_key
from xybern.ledger.keys import Signer

# A JSON file of the test vectors of github.com/transparency-dev/merkle, by "inclusion" and "consistency".
VECTORS = os.environ.get("MERKLE_VECTORS")


def by_the_rfc(leaves):
    if len(leaves) <= 1:
        return leaves[0] if leaves else sha256(b"").digest()
    k = max(2**n for n in range(64) if 2**n < len(leaves))
    return sha256(b"\x01" + by_the_rfc(leaves[:k]) + by_the_rfc(leaves[k:])).digest()


def leaves_of(size):
    return [merkle.leaf_hash(b"%d" % n) for n in range(size)]


@given(st.lists(st.integers(0, 40), max_size=5))
def test_a_tree_grown_in_pieces_has_the_root_of_the_rfc(pieces):
    leaves, tree = leaves_of(sum(pieces)), merkle.Frontier()
    for length in pieces:
        tree = merkle.Frontier(tree.size, tree.packed())
        tree.extend(leaves[tree.size : tree.size + length])
    assert tree.root() == by_the_rfc(leaves)


@given(st.integers(1, 70).flatmap(lambda size: st.tuples(st.just(size), st.integers(0, size - 1))))
def test_proofs_verify_and_only_for_what_they_prove(case):
    size, index = case
    leaves = leaves_of(size)
    root, old_root, other = by_the_rfc(leaves), by_the_rfc(leaves[: index + 1]), bytes(32)

    def subtree(start, end):
        return by_the_rfc(leaves[start:end])

    proof = merkle.inclusion_proof(index, size, subtree)
    assert merkle.verify_inclusion(leaves[index], index, size, proof, root)
    assert not merkle.verify_inclusion(other, index, size, proof, root)
    proof = merkle.consistency_proof(index + 1, size, subtree)
    assert merkle.verify_consistency(index + 1, old_root, size, root, proof)
    assert not merkle.verify_consistency(index + 1, other, size, root, proof)


@pytest.mark.skipif(not VECTORS, reason="MERKLE_VECTORS names no file")
def test_agrees_with_the_published_vectors():
    with open(VECTORS) as file:
        vectors = json.load(file)
    assert vectors["inclusion"] and vectors["consistency"]
    for name, case in [*vectors["inclusion"].items(), *vectors["consistency"].items()]:
        hashes = {key: b64decode(case[key] or "") for key in ("leafHash", "root", "root1", "root2") if key in case}
        proof = [b64decode(node) for node in case["proof"] or []]
        if "leafIdx" in case:
            good = merkle.verify_inclusion(hashes["leafHash"], case["leafIdx"], case["treeSize"], proof, hashes["root"])
        else:
            good = merkle.verify_consistency(case["size1"], hashes["root1"], case["size2"], hashes["root2"], proof)
        assert good != case["wantErr"], name


def test_a_checkpoint_opens_only_unchanged_and_with_its_own_key():
    signer, checkpoint = Signer(bytes(32)), Checkpoint("log.example", 7, bytes(32))
    note, key = checkpoint.signed(signer), verifier_key("log.example", signer.public)
    assert open_checkpoint(note, key) == checkpoint
    another = verifier_key("log.example", Signer(b"\x01" * 32).public)
    for bad_note, bad_key in [(note.replace("\n7\n", "\n8\n"), key), (note, another), ("", key), (note, "")]:
        with pytest.raises(BadEvidence):
            open_checkpoint(bad_note, bad_key)
