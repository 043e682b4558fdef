"""Bridges govern agents that are not Python programs: MCP clients by a proxy, and coding agents by hooks."""
