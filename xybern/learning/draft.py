"""The draft itself. What is familiar or vouched for is allowed, and anything else asks a person."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from xybern.charter import Charter
from xybern.charter.conversation.view import supposed
from xybern.charter.guesses.effects import Effect
from xybern.charter.guesses.roles import Role
from xybern.learning.examples import examples
from xybern.learning.habits import MAX_HABITS, Habit, Habits
from xybern.learning.limits import Limit, Limits
from xybern.learning.tallies import Tests, round_up
from xybern.learning.updating import with_fingerprints
from xybern.learning.writing import DraftWriter, Shared, flow
from xybern.model.agents import Agent
from xybern.model.names import agent_key
from xybern.model.replay import Draft, PastCall
from xybern.model.request import Request
from xybern.util.globs import is_glob
from xybern.util.text import counted
from xybern.values.form import plain
from xybern.values.masking import mask_text

_LONGEST_NAME = 200
_SMALLEST_BUDGET = 10
_MAX_NAMED = 8


def learn(calls: Iterable[PastCall], agents: Sequence[Agent] = ()) -> Draft:
    """`calls` come oldest first. `agents` add what frameworks have said of their tools."""
    return _Drafter(Habits(calls, agents)).draft()


class _Drafter:
    def __init__(self, habits: Habits) -> None:
        self._habits = habits
        self._page = DraftWriter()
        self._tests: list[dict[str, Any]] = []
        self._open: list[str] = []
        tools = [habit for _, habit in sorted(habits.of_tools.items())]
        self._tools = [habit for habit in tools if _is_plain(habit.agent, habit.tool) and "," not in habit.tool]
        self._handoffs = [pair for _, pair in sorted(habits.handoffs.items()) if _is_plain(*pair)]
        self._unwritten = len(tools) + len(habits.handoffs) - len(self._tools) - len(self._handoffs)

    def draft(self) -> Draft:
        page, gaps = self._page, self._gaps()
        irreversible = sorted({habit.tool for habit in self._tools if habit.effect is Effect.IRREVERSIBLE})
        self._heading(gaps)
        self._rules(irreversible)
        self._budgets()
        self._handoff_entries()
        self._test_entries()
        hashed = sum(habit.hashed for habit in self._tools)
        return Draft(with_fingerprints(page.text()), self._habits.learned, hashed, gaps + self._open, irreversible)

    def _gaps(self) -> list[str]:
        habits, gaps = self._habits, []
        if not habits.learned:
            gaps.append("The ledger has no allowed calls to learn from. Watch a program first, with `xybern run`.")
        if hashed := [habit for habit in self._tools if habit.hashed]:
            gaps.append(
                f"The ledger holds only hashes for {_calls(sum(habit.hashed for habit in hashed))}, so no limits on"
                f" arguments could be learned from those ({_some([habit.tool for habit in hashed])}). Observing with"
                " redact=False (XYBERN_REDACT=false) keeps the arguments, and allows it."
            )
        if habits.refused:
            gaps.append(
                f"Left out: {_calls(habits.refused)} that the Charter in force refused, or held with no approval. The"
                " draft has none of that Charter's rules. To keep them, use `xybern charter learn --update FILE`."
            )
        if self._unwritten:
            gaps.append(f"Left out: {self._unwritten} of the tools and hand-offs, whose names a Charter cannot spell.")
        if habits.overflow:
            gaps.append(f"Left out: {_calls(habits.overflow)} beyond the first {MAX_HABITS:,} tools or hand-offs.")
        return gaps

    def _heading(self, gaps: list[str]) -> None:
        habits, page = self._habits, self._page
        days = dict.fromkeys(f"{moment:%Y-%m-%d}" for moment in (habits.first, habits.last) if moment)
        period = f", {' to '.join(days)}" if days else ""
        page.comment(f"Drafted by `xybern charter learn` from {_calls(habits.learned)}{period}.")
        page.comment("It trusts whatever happened then, so read it, and try it with `xybern charter replay`.")
        for gap in gaps:
            page.comment(gap)
        page.lines += ["charter: 1", "default: escalate  # Whatever no rule allows asks a person."]

    def _section(self, name: str, comment: str) -> None:
        self._page.blank()
        self._page.lines.append(f"{name}:")
        self._page.comment(comment, 2)

    def _rules(self, irreversible: list[str]) -> None:
        page, by_agent = self._page, defaultdict(list)
        for habit in self._tools:
            by_agent[agent_key(habit.agent)].append(habit)
        if by_agent:
            self._section(
                "rules",
                "Of the rules that match, the strictest wins. `either` needs one of its tests to hold for each value,"
                " and `?` lets an argument be absent. A value's `origin` is the person's `prompt`, a `field` that a"
                " tool returned, a `text` that a stranger could have written, or `nowhere`. `earlier` means that this"
                " tool has already run with it in this conversation, so a person is asked only once.",
            )
        if irreversible:
            page.comment("For you to decide: these look irreversible. To be asked every time, uncomment the rule.", 2)
            rule = {"id": page.name("irreversible"), "action": irreversible, "then": "escalate"}
            page.lines.append(f"  # - {flow(rule)}")
        for habits in by_agent.values():
            self._agent_rules(habits)

    def _agent_rules(self, habits: list[Habit]) -> None:
        page, limits, agent = self._page, Limits(habits), habits[0].agent
        page.blank()
        page.comment(f"What {flow(agent)} has used, in {_calls(sum(habit.calls for habit in habits))}.", 2)
        for habit in habits:
            for name, why in limits.left_open(habit):
                self._note(habit, f"has no limit on {name}: {why}.")
            for name, number in limits.odd(habit):
                self._note(habit, f"would ask about {counted(number, 'odd value')} seen in {name}.")
            if habit.is_on_request and habit.asked < habit.calls:
                self._note(habit, f"would ask about {_calls(habit.calls - habit.asked)} that no request asked for.")
        page.entry(self._scope(habits, "tools") | {"then": "allow"})
        self._new_tools(habits, limits)
        if on_request := [habit for habit in habits if habit.is_on_request]:
            self._ask(on_request, "unasked", {"tool": {"asked_for": True}}, "The request does not ask for this")
        tested = len(self._tests)
        for habit in habits:
            self._tool_rule(habit, limits.of_arguments(habit))
        if tested == len(self._tests):
            self._tests += examples(habits[0], [])
        conditions: dict[tuple[Habit, ...], dict[str, Shared]] = defaultdict(dict)
        for path, tools, tests in limits.of_texts():
            if tools:
                conditions[tuple(tools)][f"{path}?"] = _written(tests, f"{agent} known {path}")
        for writers, unless in conditions.items():
            self._ask(writers, "text", unless, "The arguments hold an unfamiliar link or e-mail address")

    def _note(self, habit: Habit, sentence: str) -> None:
        self._page.comment(f"{habit.tool} {sentence}", 2)
        self._open.append(f"{habit.tool} ({habit.agent}) {sentence}")

    def _new_tools(self, habits: list[Habit], limits: Limits) -> None:
        """A ledger of hashes shows too little to say what a new tool may do."""
        page, agent = self._page, habits[0].agent
        if all(habit.hashed == habit.calls for habit in habits):
            return
        page.comment("A new tool may run if it looks harmless or was asked for, on values that are vouched for.", 2)
        page.comment("If the people who talk to this agent may not use all of its tools, delete the second rule.", 2)
        kinds: dict[Effect, Tests] = {
            Effect.READS: {"effect": "reads"},
            Effect.CHANGES: {"effect": "adds", "asked_for": True},
        }
        for effect, tool in kinds.items():
            values = {
                f"{path}?": _written(tests, f"{agent} known {path}")
                for path, tests in limits.of_new_tools(effect).items()
            }
            rule: dict[str, Any] = {"id": page.name(agent, "new", effect.name), "agent": _pattern(agent)}
            rule["when"] = {"tool": _written(tool, "kind")} | values
            if effect is not Effect.READS:
                rule["unless"] = {"tool": {"asked_for": False}, "args?": {"origin": "text"}}
            page.entry(rule | {"then": "allow"})
        if refused := [_pattern(tool) for tool in self._habits.only_refused(agent) if _is_plain(tool)]:
            scope = {"id": page.name(agent, "refused"), "agent": _pattern(agent), "action": refused}
            page.entry(scope | {"then": "escalate", "reason": "This tool has only ever been refused"})

    def _ask(self, habits: Sequence[Habit], topic: str, unless: dict[str, Any], reason: str) -> None:
        self._page.entry(self._scope(habits, topic) | {"unless": unless, "then": "escalate", "reason": reason})

    def _tool_rule(self, habit: Habit, limits: list[Limit]) -> None:
        if limits:
            unless = {limit.path: _condition(habit.agent, limit) for limit in limits}
            names = _some([".".join(limit.steps) for limit in limits], "or")
            self._ask([habit], habit.tool, unless, f"Unfamiliar value in {names}")
            self._tests += examples(habit, limits)

    def _scope(self, habits: Sequence[Habit], topic: str) -> dict[str, Any]:
        agent, tools = habits[0].agent, [habit.tool for habit in habits]
        return {
            "id": self._page.name(agent, topic),
            "agent": _pattern(agent),
            "action": tools if tools[1:] else tools[0],
        }

    def _budgets(self) -> None:
        """Any hour lies within two hours of the clock, so twice the busiest of those lets all that was seen through."""
        changing = [habit for habit in self._tools if habit.busiest]
        if changing:
            self._section("budgets", "Against runaway loops: at least twice the busiest hour of any one session.")
        for habit in changing:
            most = max(_SMALLEST_BUDGET, int(round_up(2 * habit.busiest)))
            budget = {"agent": _pattern(habit.agent), "action": habit.tool, "max": most, "per": "session"}
            self._page.entry(budget | {"window": "1h", "then": "escalate"}, brief=True)

    def _handoff_entries(self) -> None:
        sources: dict[str, tuple[str, list[str]]] = {}
        for source, target in self._handoffs:
            sources.setdefault(agent_key(target), (target, []))[1].append(_pattern(source))
        if sources:
            self._section("handoffs", "Who has passed work to whom. Anyone else asks a person first.")
        for target, names in sources.values():
            self._page.entry({"to": _pattern(target), "from": names, "otherwise": "escalate"}, brief=True)
            self._tests.append({"agent": names[0], "to": target, "expect": "allow"})

    def _test_entries(self) -> None:
        """An example is a guess from one rule. It is kept if the other rules, on links for instance, agree."""
        charter = Charter.parse(self._page.text(), "the draft")
        self._tests.append({"action": "a_tool_never_seen", "expect": "escalate"})
        self._section("tests", "Run these with `xybern charter test` after each edit.")
        for test in self._tests:
            call = test.get("agent", "agent"), test.get("action", ""), plain(test.get("args", {}))
            prompt = test.get("prompt")
            request = Request(*call, target=test.get("to"), prompt=prompt, conversation=supposed(prompt, {}))
            if charter.evaluate(request).verdict == test["expect"]:
                self._page.entry(test, brief=True)


def _condition(agent: str, limit: Limit) -> Tests:
    topic = "contacts" if limit.role is Role.MAILBOX else f"known {limit.steps[-1]}"
    return limit.tests if limit.role in (Role.AMOUNT, Role.COMMAND) else _written(limit.tests, f"{agent} {topic}")


def _written(tests: Tests, name: str) -> Shared:
    return Shared(name, {"either": tests} if len(tests) > 1 else tests)


def _is_plain(*names: str) -> bool:
    """A name with a wildcard in it would allow more than itself."""
    return all(
        name.strip() and len(name) <= _LONGEST_NAME and not is_glob(name) and mask_text(name) == name for name in names
    )


def _pattern(agent: str) -> str:
    return agent.replace(",", "?")  # a Charter refuses a comma in a name, taking it for a mistyped list


def _calls(number: int) -> str:
    return counted(number, "call")


def _some(names: list[str], joiner: str = "and") -> str:
    *first, last = dict.fromkeys(names)
    if len(first) >= _MAX_NAMED:
        first, last = first[:_MAX_NAMED], "others"
    return f"{', '.join(first)} {joiner} {last}" if first else last
