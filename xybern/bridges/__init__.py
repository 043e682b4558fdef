"""Governing agents that are not Python programs: MCP clients through a proxy, coding agents through their hooks."""
