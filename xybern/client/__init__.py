"""These modules reach a workspace on a server, over HTTP."""
