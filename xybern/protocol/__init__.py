"""What processes and a server say to each other over HTTP."""
