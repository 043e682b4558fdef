"""Evidence: the journal, the Merkle tree, and the keys and checkpoints that sign it. No database."""
