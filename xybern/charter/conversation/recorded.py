"""A conversation as far as the ledger tells of it, for judging a past call again."""

from collections.abc import Mapping

from xybern.charter.checks.local import is_named
from xybern.model.origins import ANY_TOOL, Returned, ValueOrigin
from xybern.util.globs import Matcher


class RecordedView:
    def __init__(self, origins: Mapping[str, ValueOrigin] | None, prompt: str | None = None) -> None:
        self.fell_short = False  # A rule has asked something that the ledger cannot tell.
        self._origins = origins or {}
        self._prompt = prompt

    def prompts(self) -> list[str]:
        return [self._prompt] if self._prompt else []

    def in_prompt(self, value: str) -> bool | None:
        if value in self._origins:
            return self._origins[value].in_prompt
        return is_named(value, self._prompt) if self._prompt else None

    def origin(self, value: str) -> ValueOrigin:
        self.fell_short |= value not in self._origins
        return self._origins.get(value) or ValueOrigin(value, self.in_prompt(value), unknown=(ANY_TOOL,))

    def returned(self, tools: Matcher) -> Returned:
        self.fell_short = True
        return Returned()

    def was_used(self, tool: str, argument: str, value: str) -> bool:
        return False
