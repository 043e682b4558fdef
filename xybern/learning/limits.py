"""From one agent's habits to the limits on its arguments."""

from collections.abc import Iterator

from msgspec import Struct

from xybern.charter.guesses.effects import Effect
from xybern.charter.guesses.roles import Role
from xybern.learning import entries
from xybern.learning.habits import Argument, Habit
from xybern.learning.tallies import MANNERS, UNWRITABLE, Amounts, Tests, Values, listing

_OUTWARD = (Role.MAILBOX, Role.DESTINATION, Role.URL)
_MAX_UNUSED = 6  # settings of one tool that are limited although they were never given
_CHANGING = (Effect.ADDS, Effect.CHANGES, Effect.IRREVERSIBLE)


class Limit(Struct):
    """Any one of `tests` lets a value through, except that an amount must pass both of its bounds."""

    steps: tuple[str, ...]
    role: Role
    tests: Tests
    optional: bool

    @property
    def path(self) -> str:
        return ".".join(("args", *self.steps)) + "?" * self.optional


class Limits:
    """Whom an agent writes to with one tool, it may write to with another, so those lists are shared."""

    def __init__(self, habits: list[Habit]) -> None:
        self._habits = habits
        self._prompted = any(habit.prompted for habit in habits)
        self._arguments = {habit: list(_leaves(habit.arguments)) for habit in habits}
        for habit, arguments in self._arguments.items():
            _conclude(habit, arguments)
        self._limited = [
            (argument.steps[-1], argument.tally)
            for arguments in self._arguments.values()
            for argument in arguments
            if isinstance(argument.tally, Values) and not argument.tally.unlimited
        ]
        self._contacts = self._pool(Role.MAILBOX, [habit.emails for habit in habits])

    def of_arguments(self, habit: Habit) -> list[Limit]:
        limits = []
        for argument in self._arguments[habit]:
            if (tally := argument.tally) and not tally.unlimited:
                always = len(argument.steps) == 1 and tally.given == habit.calls
                limits.append(Limit(argument.steps, tally.role, self._tests(argument, tally.role), not always))
        return limits + self._of_unused(habit)

    def left_open(self, habit: Habit) -> list[tuple[str, str]]:
        """The arguments that should have had a limit and have none, with why."""
        tallies = [(".".join(argument.steps), argument.tally) for argument in self._arguments[habit]]
        tallies.append(("the links in its text", habit.links))
        return [(name, t.unlimited) for name, t in tallies if t and t.unlimited and t.role is not Role.SETTING]

    def of_texts(self) -> Iterator[tuple[str, list[Habit], Tests]]:
        """For links and for e-mail addresses: the path, the tools whose texts can be limited, and the tests."""
        writers = [habit for habit in self._habits if habit.effect is not Effect.READS and habit.calls > habit.hashed]
        sites = self._pool(Role.URL, [habit.links for habit in writers])
        yield "links", [habit for habit in writers if not habit.links.unlimited], self._or_requested(sites)
        yield "emails", [habit for habit in writers if not habit.emails.unlimited], self._or_requested(self._contacts)

    def _pool(self, role: Role, of_texts: list[Values]) -> Tests:
        tallies = [tally for _, tally in self._limited if tally.role is role]
        return listing(tallies + [tally for tally in of_texts if not tally.unlimited], MANNERS[role].widen)

    def _tests(self, argument: Argument, role: Role) -> Tests:
        tally = argument.tally
        if isinstance(tally, Amounts):
            return tally.tests()
        if role is Role.MAILBOX:
            return self._or_requested(self._contacts)
        sources = [tally] if isinstance(tally, Values) else []
        if role is Role.DESTINATION:
            sources = [other for name, other in self._limited if name == argument.steps[-1] and other.role is role]
        tests = listing(sources, entries.folders if role is Role.PATH else None)
        is_flag = bool(tests) and not any(source.has_texts for source in sources)
        return self._or_requested(tests) if MANNERS[role].by_request and not is_flag else tests

    def _or_requested(self, tests: Tests) -> Tests:
        return tests | {"in_prompt": True} if self._prompted or not tests else tests

    def _of_unused(self, habit: Habit) -> list[Limit]:
        """An argument that was never given, such as a blind copy, is as new as a new value."""
        if habit.effect is Effect.READS or habit.hashed:
            return []
        root, limits = habit.arguments, []
        for argument in filter(None, map(root.field, [*root.properties, *root.fields])):
            schema, was_given = str(argument.schema), argument.has_plain_values or argument.has_mappings
            if was_given or argument.schema.get("default") is not None or "'object'" in schema or "'$ref'" in schema:
                continue
            if "'boolean'" in schema:
                limits.append(Limit(argument.steps, Role.SETTING, {"in": [False]}, optional=True))
            elif (role := argument.role(None)) and role is not Role.AMOUNT:
                limits.append(Limit(argument.steps, role, self._or_requested(self._tests(argument, role)), True))
        limits = list({limit.steps: limit for limit in limits}.values())
        outward = [limit for limit in limits if limit.role in _OUTWARD]
        return limits if habit.effect in _CHANGING and len(limits) - len(outward) <= _MAX_UNUSED else outward


def _leaves(parent: Argument) -> Iterator[Argument]:
    for argument in parent.fields.values():
        if not argument.has_plain_values:
            yield from _leaves(argument)
        else:
            if argument.tally and argument.has_mappings:
                argument.tally.unlimited = UNWRITABLE
            yield argument


def _conclude(habit: Habit, arguments: list[Argument]) -> None:
    """A setting needs good evidence for a limit, unless settings are all that say what the tool changes."""
    tallies = [argument.tally for argument in arguments if isinstance(argument.tally, Values)]
    only_settings = habit.effect in _CHANGING and all(tally.role is Role.SETTING for tally in tallies)
    for tally in (*tallies, habit.links, habit.emails):
        tally.conclude(MANNERS[Role.NAME] if only_settings and tally.role is Role.SETTING else None)
