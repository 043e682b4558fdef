"""Evidence: the journal, the Merkle tree, and the keys and checkpoints that sign it. No database.

On the way in   journal, courier, delivery, exits, locks
Signing         keys, keyfile, statements, merkle, checkpoint
File formats    lines, export, receipt
Verifying       offline (a file) and auditor (a workspace, at its desk), on the checks in audit and signatures
"""
