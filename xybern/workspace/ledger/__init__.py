"""These modules append records to the Merkle tree, and read them back."""
