"""A workspace holds the shared state: agents, the Charter in force, budgets, escalations and the ledger.

Most modules are functions over a `Transaction`, which `workspace` opens.

The gate comes in by `embedded` or `standby`, a server by `location`, and people by `admin/`.
`commit` ends a decision, `ingest` takes in journals, `watcher` waits for answers, and `pruning` drops expired state.
`state/` is what decisions read and change, `directory/` is who is there, and `ledger/` is what happened.
`audit/` keeps the ledger as evidence, `simulation/` tries rules, and `storage/` runs the SQL.
"""
