"""What each agent does with each tool, gathered in one pass over the calls."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import msgspec

from xybern.charter.guesses.effects import Effect, effect_of
from xybern.charter.guesses.roles import Role, role_of
from xybern.charter.guesses.words import words_of
from xybern.charter.parsers.links import emails, links, text_of
from xybern.charter.paths import is_empty
from xybern.charter.readings import elements, is_unreadable
from xybern.learning.tallies import UNWRITABLE, Amounts, Values, ValueTally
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
        self.has_plain_values = self.has_mappings = False
        self.idle = False  # nothing more is to be learned from single values here
        self._habit = habit

    def add(self, value: Any, call: PastCall) -> None:
        kind = type(value)
        values = elements([value]) if kind is list or (kind is str and "[" in value) else [value]
        is_whole = bool(values)
        for item in values:
            if is_empty(item):
                is_whole = False
            elif type(item) is dict and not is_unreadable(item):
                self.has_mappings = True
                self.add_fields(item, call)
            else:
                if not self.has_plain_values:
                    self._take_role(item)
                if self.tally and not self.tally.unlimited:
                    self.tally.add(item, call.record.chain, call.prompt)
        if self.tally:
            self.tally.given += is_whole
            if len(values) > _MAX_ELEMENTS:
                self.tally.unlimited = UNWRITABLE
        self.idle = self.has_plain_values and (self.tally is None or self.tally.unlimited is not None)

    def add_fields(self, values: dict[str, Any], call: PastCall) -> None:
        fields = self.fields
        for name, value in values.items():
            field = fields.get(name) or self.field(name)
            if field and not field.idle:
                field.add(value, call)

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
        self.prompted = False
        self.arguments = Argument(self, (), tool.schema or {})
        self.links, self.emails = Values(Role.URL), Values(Role.MAILBOX)
        self.busiest = 0  # the most calls by one session within one hour of the clock
        self._hour = 0.0
        self._by_session: Counter[str | None] = Counter()

    def add(self, call: PastCall) -> None:
        self.calls += 1
        if self.effect is not Effect.READS:
            self._count(call)
        if call.arguments is None:
            self.hashed += 1
            return
        if call.prompt is not None:
            self.prompted = True
        arguments = _read_arguments(call.arguments)
        self.arguments.add_fields(arguments, call)
        if self.effect is not Effect.READS:
            self._read_texts(arguments, call)

    def _count(self, call: PastCall) -> None:
        hour, session = call.record.time.timestamp() // 3600, call.record.session
        if hour > self._hour or len(self._by_session) > _MAX_SESSIONS:
            busy = [] if hour > self._hour else self._by_session.most_common(_MAX_SESSIONS // 10)
            self._hour, self._by_session = hour, Counter(dict(busy))
        calls = self._by_session[session] = self._by_session.get(session, 0) + 1
        self.busiest = max(self.busiest, calls)

    def _read_texts(self, arguments: dict[str, Any], call: PastCall) -> None:
        text, unreadable = text_of(arguments)
        for tally, find in (self.links, links), (self.emails, emails):
            if not tally.unlimited:
                found = find(text)
                for address in found:
                    tally.add(address, call.record.chain, call.prompt)
                if unreadable or len(found) > _MAX_ELEMENTS:
                    tally.unlimited = UNWRITABLE


class Habits:
    """Everything that a draft is made from."""

    def __init__(self, calls: Iterable[PastCall], agents: Sequence[Agent]) -> None:
        self.of_tools: dict[tuple[str, str], Habit] = {}
        self.handoffs: dict[tuple[str, str], tuple[str, str]] = {}  # source and target, by their keys
        self.learned = self.refused = self.overflow = 0
        self.first: datetime | None = None
        self.last: datetime | None = None
        self._tools = {(agent_key(agent.name), action_key(tool.name)): tool for agent in agents for tool in agent.tools}
        for call in calls:
            if call.permitted:
                self._add(call)
            else:
                self.refused += 1

    def _add(self, call: PastCall) -> None:
        record = call.record
        agent, name, target = record.agent or "", record.action or "", record.target
        key = (agent_key(agent), action_key(name) if target is None else agent_key(target))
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


def _mapping(value: Any) -> dict[str, Any]:
    """Schemas come from frameworks and MCP servers, and may be any JSON."""
    return value if isinstance(value, dict) else {}
