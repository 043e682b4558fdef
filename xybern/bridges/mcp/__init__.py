"""The MCP proxy: one `Mediator` that judges messages, and the transports that carry them."""
