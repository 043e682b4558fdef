"""This package connects a process: it opens the workspace that the settings name, and builds a gate on it."""
