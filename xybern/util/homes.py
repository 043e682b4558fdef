"""A path from a call may hold any character."""

import os


def expand_home(path: str) -> str:
    """The lookup of a user raises on a null character, which no name holds."""
    return path if "\0" in path.partition("/")[0] else os.path.expanduser(path)
