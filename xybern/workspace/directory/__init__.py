"""These modules know who is there: agents, processes, API keys and people."""
