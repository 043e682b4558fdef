"""The hooks of coding agents. Each event is a process of its own, so everything here is quick to import."""
