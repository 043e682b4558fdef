"""Charters that a workspace has in force, compiled once by whichever thread meets them first."""

from functools import lru_cache

from xybern.charter.engine import Charter


@lru_cache(maxsize=2)
def compiled(text: str, version: int) -> Charter:
    return Charter.parse(text, f"Charter version {version}")
