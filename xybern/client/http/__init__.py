"""These modules make HTTP requests to a server, each within one deadline."""
