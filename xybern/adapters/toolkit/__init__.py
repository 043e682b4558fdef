"""Adapters read tool calls with `calls`, follow agents with `runs`, and wrap functions with `guards`."""
