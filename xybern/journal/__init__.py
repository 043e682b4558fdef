"""The journal is a process's queue of records on disk, from which they are delivered to the workspace's ledger."""
