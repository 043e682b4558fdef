"""These modules answer coding agents' hooks. Each event is a new process, so all of them are quick to import."""
