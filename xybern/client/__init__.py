"""A workspace on a server, over HTTP."""
