"""The registry knows which agents and tools this process governs, and tells the workspace of each once."""

import threading
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import cast

from xybern.config import Settings
from xybern.journal.journal import Journal
from xybern.model.agents import CUSTOM, Profile, Tool
from xybern.model.names import MODEL_CALL, action_key, agent_key
from xybern.util import interrupts
from xybern.util.bounded_cache import BoundedCache
from xybern.util.globs import name_matcher
from xybern.values.form import clean_text, plain
from xybern.values.masking import mask_schema, mask_text

Describe = Callable[[], Tool] | None


class AgentRegistry:
    def __init__(self, settings: Settings, journal: Journal) -> None:
        self.registered = BoundedCache()  # The keys are (agent, tool) and (agent, None).
        self._names = BoundedCache()  # This maps a governed, registered (agent, tool) to its clean text.
        self._journal = journal
        chosen = settings.frameworks
        self.covers = cache(lambda framework: chosen is None or framework in chosen or framework == CUSTOM)
        self._is_chosen = name_matcher(settings.agents, agent_key) if settings.agents else None
        self._is_skipped = name_matcher(settings.skip, action_key) if settings.skip else None

    def governs(self, agent: str, action: str | None = None) -> bool:
        if self._is_skipped is not None and action is not None and self._is_skipped(action):
            return False
        return self._is_chosen is None or self._is_chosen(agent)

    def names(self, agent: str, framework: str, tool: str, describe: Describe) -> tuple[str, str] | None:
        """Register the tool, and give the names that its calls are recorded under, or None if they are not governed."""
        if (names := self._names.get((agent, tool))) is None and self.governs(agent, tool):
            self.register(agent, framework, {tool: describe})
            names = clean_text(agent), clean_text(tool.strip("()") if tool == MODEL_CALL else tool)
            if (agent, tool) in self.registered:
                self._names.put((agent, tool), names)
        return names

    def assume_registered(self, agent: str, framework: str, tool: str) -> None:
        """An earlier process has told the workspace of both."""
        self.registered.update({(agent, None): framework, (agent, tool): framework})

    def register(self, agent: str, framework: str, tools: Mapping[str, Describe]) -> None:
        new = [name for name in (None, *tools) if (agent, name) not in self.registered]
        if new and self.governs(agent):
            described = [_described(name, tools[name]) for name in new if name is not None]
            for name in new:
                self.registered.put((agent, name), framework)
            try:
                self._journal.append(Profile(clean_text(agent), framework, described))
            except Exception as error:  # The call's own record will meet the same fault, and report it.
                for name in new:
                    self.registered.pop((agent, name), None)
                interrupts.reraise(error)


def _described(name: str, describe: Describe) -> Tool:
    """A tool whose framework cannot give its schema is still a tool."""
    try:
        if describe is not None:
            with _Silence():  # The program itself never asked for the schema.
                tool = describe()
            description = tool.description and mask_text(plain(tool.description))
            return Tool(clean_text(name), description, mask_schema(plain(tool.schema)), plain(tool.annotations))
    except Exception as error:
        interrupts.reraise(error)
    return Tool(clean_text(name))


class _Silence:
    """This ignores one thread's warnings, by acting as the pattern of a filter.

    `catch_warnings` would repeat those that are shown once, and two threads in it can leave all of them off for good.
    """

    def __enter__(self) -> None:
        self._thread: int | None = threading.get_ident()
        self._filters = cast(list[object], warnings.filters)
        self._filters.insert(0, ("ignore", self, Warning, None, 0))

    def __exit__(self, *_: object) -> None:
        self._thread = None  # The filters may have been copied meanwhile.
        with suppress(ValueError):
            self._filters.remove(("ignore", self, Warning, None, 0))

    def match(self, message: str) -> bool:
        return threading.get_ident() == self._thread
