"""The MCP proxy has a `channel` for each client's messages, and transports that carry them.

`channel`, `calls`, `catalog`, `schemas` and `messages` read the messages and decide the calls.
`stdio`, `http` and `oauth` face the clients.
`child`, `remote` and `streamable` face the server.
"""
