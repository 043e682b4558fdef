"""A seeded campaign of faults against real processes, and a check of what their tools did against the ledger."""
