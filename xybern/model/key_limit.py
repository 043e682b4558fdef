"""An API key may be limited to acting as certain agents."""

from functools import lru_cache

from msgspec import Struct

from xybern.model.names import agent_key
from xybern.util.globs import name_matcher


class KeyLimit(Struct, frozen=True):
    only: tuple[str, ...] = ()  # These are the key's own globs.
    reserved: tuple[str, ...] = ()  # Other keys' globs bind a key that has none.

    def objection(self, agent: str) -> str | None:
        return _objection(self, agent)


@lru_cache(maxsize=4096)
def _objection(limit: KeyLimit, agent: str) -> str | None:
    if name_matcher(limit.only or limit.reserved, agent_key)(agent) == bool(limit.only):
        return None
    why = f"it is limited to {', '.join(limit.only)}" if limit.only else "that name is reserved to another key"
    return f"This API key may not act as {agent}: {why}"
