"""The server offers workspaces over HTTP: an API for processes and commands, and pages for people.

`main` and `app` run it. `state` is what one process shares, and `tenant` is what it keeps of one workspace.
`api/`, `devices`, `metrics` and `compat/` are the routes, behind `admission` and `callers`.
`decisions` and `committer` decide requests, and `notifier` wakes whoever waits for a change.
`offload` gives large requests to subprocesses, which run `offloaded`.
`web/` signs people in, with `oidc` and `throttle`, and `dashboard/` is what they see.
`notifications/` and `retention` work in the background.
"""
