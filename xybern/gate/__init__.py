"""The gate is the enforcement point: every tool call and hand-off in a process passes through it.

`instrument/` puts it in front of functions, which hand the `active` gate the `calls` that adapters read.
`gate` finds who is acting, with `context`, `blocks`, `handoffs`, `dedup`, `registry` and `validation`.
`pipeline` reaches the verdict, with `policy`, `self_protection`, `judge` and `shadow`.
`evidence` adds to its record what the verdict rested on, and `refusals` are what it raises.
`approvals`, `binding` and `argument_snapshot` serve a call that waits for a person.
`conversations` finds the conversation that a call is in, and feeds it.
`replays` decides a durable workflow's calls only the first time that its code runs.
`permit` follows the call to its end, and `listeners`, `tracing` and `faults` report on it.
"""
