"""Workspaces over HTTP: the API for processes and the command line, and pages for people."""
