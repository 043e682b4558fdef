"""These are the values and interfaces that the other packages share.

`request`, `evaluation`, `decided` and `record` describe one decision, with `folders`, `captions` and `names`.
`decision_point` is a workspace as the gate sees it, and `admin` is a workspace as people see it.
`access`, `agents`, `approvers`, `evidence`, `key_limit`, `replay` and `reports` hold what those two exchange.
"""
