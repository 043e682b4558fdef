"""These modules implement the admin API, through which commands, HTTP routes and the dashboard manage a workspace."""
