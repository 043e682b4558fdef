"""These modules define what processes and a server say to each other over HTTP."""
