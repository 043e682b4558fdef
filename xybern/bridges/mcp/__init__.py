"""The MCP proxy: a `channel` for each client's messages, and the transports that carry them.

Judging       channel, calls, catalog, schemas, messages
To clients    stdio, http, oauth
To a server   child, remote, streamable
"""
