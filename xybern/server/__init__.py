"""Workspaces over HTTP: the API for processes and the command line, and pages for people.

Running       main, app, admission, hub (one process), tenant (one workspace)
The API       endpoints and callers, under process_api, desk_api, devices, metrics, openapi and compat
A decision    signed, decisions (or batches), committer; lookout wakes whoever waits
People        web (signing in, with oidc and throttle), dashboard
Beside them   notifications, retention
"""
