"""An API key may be limited to acting as certain agents."""

from functools import lru_cache

from msgspec import Struct

from xybern.model.names import agent_key
from xybern.util.globs import name_matcher


class KeyLimit(Struct, frozen=True):
    only: tuple[str, ...] = ()  # These are the key's own globs.
    reserved: tuple[str, ...] = ()  # Other keys' globs bind a key that has none.

    @lru_cache(maxsize=4096)  # noqa: B019 (limits are few and small)
    def objection(self, agent: str) -> str | None:
        if name_matcher(self.only or self.reserved, agent_key)(agent) == bool(self.only):
            return None
        why = f"it is limited to {', '.join(self.only)}" if self.only else "that name is reserved to another key"
        return f"This API key may not act as {agent}: {why}"
