"""These modules make and check the ledger's evidence. They use no database.

`keys`, `keyfile`, `statements`, `merkle` and `checkpoint` sign it.
`lines`, `export` and `receipt` are its file formats.
`offline` verifies a file and `auditor` a workspace, by the checks in `audit` and `signatures`.
"""
