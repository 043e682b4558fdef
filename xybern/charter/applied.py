"""A Charter that a workspace has applied is compiled once, by the first thread that needs it."""

from functools import lru_cache

from xybern.charter.engine import Charter


@lru_cache(maxsize=16)
def compiled(text: str, version: int) -> Charter:
    return Charter.parse(text, f"Charter version {version}")
