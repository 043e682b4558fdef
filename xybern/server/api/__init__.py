"""These modules are the HTTP API: the routes for processes, the admin routes, and their description."""
