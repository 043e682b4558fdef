"""The one path that every tool call and hand-off takes inside a process."""
