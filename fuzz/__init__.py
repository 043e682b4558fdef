"""Fuzzing of what we parse ourselves, and of the API."""
