"""What each agent does with each tool, gathered in one pass over the calls."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec

from xybern.charter.conversation.recorded import RecordedView
from xybern.charter.guesses.effects import Effect, effect_of
from xybern.charter.guesses.intent import was_asked_for
from xybern.charter.guesses.roles import Role, role_of
from xybern.charter.guesses.words import words_of
from xybern.charter.parsers.links import emails, links, text_of
from xybern.charter.paths import is_empty
from xybern.charter.readings import elements, is_unreadable
from xybern.learning.tallies import Amounts, Occasion, Values, ValueTally
from xybern.model.agents import Agent, Tool
from xybern.model.names import action_key, agent_key
from xybern.model.replay import PastCall

MAX_HABITS = 2000
_MAX_ARGUMENTS = 40  # of one tool or object; more than that are data, not names
_MAX_LEVELS = 3
_MAX_ELEMENTS = 1000
_MAX_SESSIONS = 20_000
_STEP = re.compile(r"(?!\s)[^.?*\[\]]{1,60}(?<!\s)")  # what a path can name

_read_arguments = msgspec.json.Decoder(dict).decode


class Argument:
    """One place in a tool's arguments. It gets its role from the first value seen there."""

    def __init__(self, habit: "Habit", steps: tuple[str, ...], schema: dict[str, Any]) -> None:
        self.steps = steps
        self.schema = schema
        self.tally: ValueTally | None = None
        self.fields: dict[str, Argument] = {}
        self.has_plain_values = False
        self.mappings = 0
        self.idle = False  # nothing more is to be learned from single values here
        self._habit = habit

    def add(self, value: Any, occasion: Occasion) -> None:
        kind = type(value)
        values = elements([value]) if kind is list or (kind is str and "[" in value) else [value]
        is_whole = bool(values)
        for item in values:
            if is_empty(item):
                is_whole = False
            elif type(item) is dict and not is_unreadable(item):
                self.mappings += 1
                self.add_fields(item, occasion)
            else:
                if not self.has_plain_values:
                    self._take_role(item)
                if self.tally:
                    self.tally.add(item, occasion)
        if self.tally:
            self.tally.given += is_whole
            if len(values) > _MAX_ELEMENTS:
                self.tally.add_unreadable()
        self.idle = self.has_plain_values and self.tally is None

    def add_fields(self, values: dict[str, Any], occasion: Occasion) -> None:
        fields = self.fields
        for name, value in values.items():
            field = fields.get(name) or self.field(name)
            if field and not field.idle:
                field.add(value, occasion)

    def field(self, name: str) -> "Argument | None":
        has_room = len(self.fields) < _MAX_ARGUMENTS and len(self.steps) < _MAX_LEVELS
        if name not in self.fields and has_room and _STEP.fullmatch(name):
            self.fields[name] = Argument(self._habit, (*self.steps, name), _mapping(self.properties.get(name)))
        return self.fields.get(name)

    @property
    def properties(self) -> dict[str, Any]:
        return _mapping(self.schema.get("properties"))

    def role(self, value: Any) -> Role | None:
        return role_of(self.steps[-1], value, self.schema, self._habit.tool, self._habit.effect)

    def _take_role(self, value: Any) -> None:
        self.has_plain_values = True
        if role := self.role(value):
            self.tally = Amounts() if role is Role.AMOUNT else Values(role, "".join(words_of(self.steps[-1])[-1:]))


class Habit:
    """One agent's use of one tool."""

    def __init__(self, agent: str, tool: Tool) -> None:
        self.agent = agent
        self.tool = tool.name
        self.effect = effect_of(tool)
        self.calls = self.hashed = 0
        self.asked = 0  # The person asked for so many of the calls.
        self.arguments = Argument(self, (), tool.schema or {})
        self.links, self.emails = Values(Role.URL), Values(Role.MAILBOX)
        self.busiest = 0  # the most calls by one session within one hour of the clock
        self._may_change = self.effect is not Effect.READS
        self._hour = 0.0
        self._by_session: Counter[str | None] = Counter()

    def add(self, call: PastCall) -> None:
        self.calls += 1
        if self._may_change:
            self._count(call)
        if call.arguments is None:
            self.hashed += 1
            return
        arguments = _read_arguments(call.arguments)
        occasion = Occasion(call.record.chain, hash(call.prompt), RecordedView(call.origins, call.prompt))
        if self.effect > Effect.ADDS:
            self.asked += was_asked_for(self.tool, arguments, occasion.conversation) is True
        self.arguments.add_fields(arguments, occasion)
        if self._may_change:
            self._read_texts(arguments, occasion)

    @property
    def is_on_request(self) -> bool:
        """Say whether it is used only when the person asks for it, bar an odd call."""
        unasked = self.calls - self.asked
        return self.asked > 0 and (unasked <= self.calls / 10 or (unasked == 1 and self.asked > 2))

    def _count(self, call: PastCall) -> None:
        hour, session = call.record.time.timestamp() // 3600, call.record.session
        if hour > self._hour or len(self._by_session) > _MAX_SESSIONS:
            busy = [] if hour > self._hour else self._by_session.most_common(_MAX_SESSIONS // 10)
            self._hour, self._by_session = hour, Counter(dict(busy))
        calls = self._by_session[session] = self._by_session.get(session, 0) + 1
        self.busiest = max(self.busiest, calls)

    def _read_texts(self, arguments: dict[str, Any], occasion: Occasion) -> None:
        text, unreadable = text_of(arguments)
        for tally, find in (self.links, links), (self.emails, emails):
            found = find(text)
            for address in found:
                tally.add(address, occasion)
            if unreadable or len(found) > _MAX_ELEMENTS:
                tally.add_unreadable()


class Habits:
    """Everything that a draft is made from."""

    def __init__(self, calls: Iterable[PastCall], agents: Sequence[Agent]) -> None:
        self.of_tools: dict[tuple[str, str], Habit] = {}
        self.handoffs: dict[tuple[str, str], tuple[str, str]] = {}  # source and target, by their keys
        self.learned = self.refused = self.overflow = 0
        self.first: datetime | None = None
        self.last: datetime | None = None
        self._refused_tools: dict[tuple[str, str], str] = {}
        self._tools = {(agent_key(agent.name), action_key(tool.name)): tool for agent in agents for tool in agent.tools}
        for call in calls:
            if call.permitted:
                self._add(call)
            else:
                self.refused += 1
                if call.record.target is None and len(self._refused_tools) < MAX_HABITS:
                    agent, tool = call.record.agent or "", call.record.action or ""
                    self._refused_tools[agent_key(agent), action_key(tool)] = tool

    def only_refused(self, agent: str) -> list[str]:
        """Give the tools that this agent has tried, and has never been allowed."""
        own = agent_key(agent)
        return sorted(tool for key, tool in self._refused_tools.items() if key[0] == own and key not in self.of_tools)

    def _add(self, call: PastCall) -> None:
        record = call.record
        agent, name, target = record.agent or "", record.action or "", record.target
        key = _key(agent, name, target)
        known = self.of_tools if target is None else self.handoffs
        if key not in known:
            if len(known) >= MAX_HABITS:
                self.overflow += 1
                return
            self.first = self.first or record.time
            if target is None:
                self.of_tools[key] = Habit(agent, self._tools.get(key) or Tool(name))
            else:
                self.handoffs[key] = (agent, target)
        self.learned += 1
        self.last = record.time
        if target is None:
            self.of_tools[key].add(call)


@lru_cache(maxsize=MAX_HABITS)
def _key(agent: str, action: str, target: str | None) -> tuple[str, str]:
    return agent_key(agent), action_key(action) if target is None else agent_key(target)


def _mapping(value: Any) -> dict[str, Any]:
    """Schemas come from frameworks and MCP servers, and may be any JSON."""
    return value if isinstance(value, dict) else {}
