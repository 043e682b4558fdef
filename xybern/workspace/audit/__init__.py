"""These modules keep the ledger as evidence: they export, verify, erase, rotate keys and back up."""
