"""Shared state: agents, the Charter in force, budgets, escalations and the ledger, and the store that holds them.

Most modules are functions over a `Transaction`, which `workspace` opens.

Ways in        embedded (the gate's), desk, ledger_desk and dashboard_desk (people's), location (a server's)
Deciding       settle, then controls, counters, history, pins, escalations, withdrawals, chains
Recording      intake (from a journal), tree (the ledger), tallies
Reading back   records, search, usage, past
Evidence       evidence, verification, cross_checks, erasure, rotation, backup
Who is there   agents, processes, keys, people, identities, sign_ins, device_logins, runtime_sessions
Telling them   watcher (held calls), notices (webhooks)
Trying rules   rehearsal (a Charter's tests), replay (past calls), scratchpad (observing against a server)
Storage        store, sqlite, postgres, mounts, migrations, secrets
Expiry         pruning, clock
"""
