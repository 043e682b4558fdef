"""The gateway, which governs a program in any language at its calls to a model.

upstreams   The providers that it forwards to, and the variables that point a program at it
app         Forwarding one HTTP request
websockets  Relaying a WebSocket while observing
start       The gate of its process
child       `xybern run --gateway`
"""
