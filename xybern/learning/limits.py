"""From one agent's habits to the limits on its arguments."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from xybern.charter.checks.provenance import EARLIER
from xybern.charter.guesses.effects import Effect
from xybern.charter.guesses.roles import Role, gives_access
from xybern.learning import entries
from xybern.learning.habits import Argument, Habit
from xybern.learning.tallies import MANNERS, VOUCHED_FOR, Amounts, Tests, Values, ValueTally, listing, of_shell

_OUTWARD = (Role.MAILBOX, Role.DESTINATION, Role.URL)
_MAX_UNUSED = 6  # settings of one tool that are limited although they were never given
_CHANGING = (Effect.ADDS, Effect.CHANGES, Effect.IRREVERSIBLE)


class Limit(Struct):
    """Any one of `tests` lets a value through, except that an amount or a shell line must pass all."""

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
        self._arguments = {habit: list(_leaves(habit.arguments)) for habit in habits}
        for habit, arguments in self._arguments.items():
            _conclude(habit, arguments)
        self._limited = [
            (habit, argument.steps[-1], argument.tally)
            for habit, arguments in self._arguments.items()
            for argument in arguments
            if isinstance(argument.tally, Values) and not argument.tally.unlimited
        ]
        self._contacts = self._pool(Role.MAILBOX, [habit.emails for habit in habits])

    def of_arguments(self, habit: Habit) -> list[Limit]:
        limits = []
        for argument in self._arguments[habit]:
            if (tally := argument.tally) and not tally.unlimited:
                always = len(argument.steps) == 1 and tally.given == habit.calls and tally.role is not Role.MAILBOX
                limits.append(Limit(argument.steps, tally.role, self._tests(habit, argument, tally.role), not always))
        return limits + self._of_unused(habit)

    def left_open(self, habit: Habit) -> list[tuple[str, str]]:
        """The arguments that should have had a limit and have none, with why."""
        tallies = self._tallies(habit)
        return [(name, t.unlimited) for name, t in tallies if t.unlimited and t.role is not Role.SETTING]

    def odd(self, habit: Habit) -> list[tuple[str, int]]:
        """Give the arguments whose limits would hold some of the values seen, with how many."""
        return [(name, t.odd.total()) for name, t in self._tallies(habit) if t.odd.total() and not t.unlimited]

    def _tallies(self, habit: Habit) -> list[tuple[str, ValueTally]]:
        tallies = [(".".join(argument.steps), argument.tally) for argument in self._arguments[habit] if argument.tally]
        return [*tallies, ("the links in its text", habit.links), ("the addresses in its text", habit.emails)]

    def of_texts(self) -> Iterator[tuple[str, list[Habit], Tests]]:
        """For links and for e-mail addresses: the path, the tools whose texts can be limited, and the tests."""
        writers = [habit for habit in self._habits if habit.effect is not Effect.READS and habit.calls > habit.hashed]
        sites = self._pool(Role.URL, [habit.links for habit in writers])
        for path, known in ("links", sites), ("emails", self._contacts):
            groups: dict[frozenset[str], list[Habit]] = {}
            for habit in writers:
                if not (tally := habit.links if path == "links" else habit.emails).unlimited:
                    groups.setdefault(frozenset(tally.origins), []).append(habit)
            yield from ((path, group, by_origin(known, origins)) for origins, group in groups.items())

    def of_new_tools(self, effect: Effect) -> dict[str, Tests]:
        """A tool that is new may go where those of its kind have gone."""
        tallies = [
            tally
            for user, _, tally in self._limited
            if tally.role is Role.PATH and (effect is Effect.READS or user.effect is not Effect.READS)
        ]
        folders = {test: operands for test, operands in listing(tallies, entries.folders).items() if test == "under"}
        known = self._pool(Role.URL, []) if effect is Effect.READS else self._contacts
        return {"targets": by_origin(known), "paths": by_origin(folders)}

    def _pool(self, role: Role, of_texts: list[Values]) -> Tests:
        tallies = [tally for _, _, tally in self._limited if tally.role is role]
        return listing(tallies + [tally for tally in of_texts if not tally.unlimited], MANNERS[role].widen)

    def _tests(self, habit: Habit, argument: Argument, role: Role) -> Tests:
        tally = argument.tally
        if isinstance(tally, Amounts):
            return tally.tests()
        sources = [tally] if isinstance(tally, Values) else []
        origins = {origin for source in sources for origin in source.origins}
        if role in (Role.NAME, Role.ID) and _is_enough_to_ask(habit, argument):
            origins.add("text")
        if role is Role.MAILBOX:
            return by_origin(self._contacts, origins)
        if role in (Role.DESTINATION, Role.PATH, Role.URL):
            sources = [
                other
                for user, name, other in self._limited
                if other.role is role and _is_shared(role, user, habit, name == argument.steps[-1])
            ]
        tests = listing(sources, entries.folders if role is Role.PATH else None)
        if role is Role.COMMAND:
            return of_shell(tests)
        is_flag = bool(tests) and not any(source.has_texts for source in sources)
        return by_origin(tests, origins) if MANNERS[role].by_origin and not is_flag else tests

    def _of_unused(self, habit: Habit) -> list[Limit]:
        """An argument that was never given, such as a blind copy, is as new as a new value."""
        if habit.effect is Effect.READS or habit.hashed:
            return []
        root, limits = habit.arguments, []
        for argument in filter(None, map(root.field, [*root.properties, *root.fields])):
            schema, was_given = str(argument.schema), argument.has_plain_values or argument.mappings
            if was_given or argument.schema.get("default") is not None or "'object'" in schema or "'$ref'" in schema:
                continue
            if "'boolean'" in schema:
                limits.append(Limit(argument.steps, Role.SETTING, {"in": [False]}, optional=True))
            elif (role := argument.role(None)) and role is not Role.AMOUNT and (argument.schema or role in _OUTWARD):
                limits.append(Limit(argument.steps, role, self._tests(habit, argument, role) or by_origin({}), True))
        limits = list({limit.steps: limit for limit in limits}.values())
        outward = [limit for limit in limits if limit.role in _OUTWARD]
        return limits if habit.effect in _CHANGING and len(limits) - len(outward) <= _MAX_UNUSED else outward


def by_origin(tests: Tests, origins: Collection[str] = ()) -> Tests:
    """Also let through a value that somebody vouches for, or that a person has approved once."""
    return tests | {"origin": [*VOUCHED_FOR, *sorted(origins), EARLIER]}


def _is_enough_to_ask(habit: Habit, argument: Argument) -> bool:
    """What the person asked for may be done to a thing that a text names, so long as that lets nobody in."""
    return habit.is_on_request and not gives_access(habit.tool, argument.steps[-1])


def _is_shared(role: Role, user: Habit, habit: Habit, has_same_name: bool) -> bool:
    """A place that one tool has only read is not thereby open to another that changes things."""
    if role is Role.DESTINATION:
        return has_same_name
    return habit.effect is Effect.READS or user.effect is not Effect.READS


def _leaves(parent: Argument) -> Iterator[Argument]:
    for argument in parent.fields.values():
        if not argument.has_plain_values:
            yield from _leaves(argument)
        else:
            if argument.tally and argument.mappings:
                argument.tally.count += argument.mappings
                argument.tally.odd[None] += argument.mappings
            yield argument


def _conclude(habit: Habit, arguments: list[Argument]) -> None:
    """A setting needs good evidence for a limit, unless settings are all that say what the tool changes."""
    tallies = [argument.tally for argument in arguments if isinstance(argument.tally, Values)]
    only_settings = habit.effect in _CHANGING and all(tally.role is Role.SETTING for tally in tallies)
    for tally in (*tallies, habit.links, habit.emails):
        tally.conclude(MANNERS[Role.NAME] if only_settings and tally.role is Role.SETTING else None)
    for argument in arguments:
        if isinstance(argument.tally, Amounts):
            argument.tally.conclude()
