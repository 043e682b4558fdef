"""A plan gathers, once, everything that a Charter says about one agent and action."""

from msgspec import Struct

from xybern.charter.clauses import Clause
from xybern.charter.conditions import clauses
from xybern.charter.entries import Budget, Capability, Contents, ResultRule, Rule, ScopedEntry, Traits, joined
from xybern.charter.index import Index
from xybern.charter.judged import JudgedClause
from xybern.charter.results import result_filter
from xybern.model.evaluation import STRICTNESS, BuiltIn, Evaluation
from xybern.model.names import MODEL_CALL, action_key, agent_key, match_key
from xybern.model.request import Context, Request
from xybern.util.globs import GlobIndex, any_matcher
from xybern.values.results import Filter

_MODEL_ALLOWED = Evaluation("allow", BuiltIn.DEFAULT, "No rule stands against this model call")


class Plan(Struct, frozen=True, gc=False):
    rules: tuple[Rule, ...]  # The strictest comes first, and `can` is among them.
    default: Evaluation
    budgets: tuple[Budget, ...]
    marks: tuple[str, ...]
    asking: tuple[Clause, ...]  # These need history or facts.
    result_filter: Filter | None
    is_slow: bool
    shadows: tuple[Rule, ...]

    def shadowed(self, request: Request, context: Context) -> list[Evaluation]:
        return [*filter(None, (rule.apply(request, context) for rule in self.shadows))]

    def evaluate(self, request: Request, context: Context) -> Evaluation:
        held = None
        for rule in self.rules:
            if evaluation := rule.apply(request, context):
                if evaluation.verdict != "escalate":
                    return held or evaluation
                held = joined(held, evaluation) if held else evaluation
        return held or self.default


class Planner:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        # A model is not asked once another rule has settled the verdict, so that rule must be the one that is named.
        rules = sorted(contents.rules, key=_is_judged) if contents.judges else contents.rules
        rules = sorted(rules, key=lambda rule: -STRICTNESS[rule.evaluation.verdict])
        self.index: Index[ScopedEntry] = Index(
            [*rules, *contents.capabilities, *contents.budgets, *contents.traits, *contents.results]
        )
        self._deeds = sorted(mark for mark in contents.marks if mark.startswith("did:"))
        self._deed_index = GlobIndex()
        for number, mark in enumerate(self._deeds):
            self._deed_index.add(match_key(mark.removeprefix("did:")), number)

    def plan(self, agent: str, action: str) -> Plan:
        if action == MODEL_CALL:
            return self._plan_model_call(agent_key(agent))
        name = action_key(action)
        rules: list[Rule] = []
        shadows: list[Rule] = []
        budgets: list[Budget] = []
        results: list[ResultRule] = []
        marks = self._deeds_of(name) if self._deeds else set()
        for entry in self.index.find(agent, action):
            if isinstance(entry, Rule):
                (shadows if entry.is_shadow else rules).append(entry)
            elif isinstance(entry, Capability) and not entry.covers(name):
                # Only a rule that ends the session is stricter.
                rules = [rule for rule in rules if rule.evaluation.verdict == "terminate" or not rule.actions]
                rules.append(Rule(entry.line, (), (), None, None, entry.refusal))
            elif isinstance(entry, Budget):
                budgets.append(entry)
            elif isinstance(entry, Traits):
                marks |= {f"label:{label}" for label in entry.labels} & self._contents.marks
            elif isinstance(entry, ResultRule):
                results.append(entry)
        rules = _reachable(rules)
        read = [clause for rule in rules + shadows for clause in clauses(rule.when, rule.unless)]
        asking = tuple(clause for clause in read if clause.asks) if self._contents.asks else ()
        default = self._contents.default
        is_slow = any(clause.is_slow for clause in read)
        filtered = result_filter(results)
        return Plan((*rules,), default, (*budgets,), (*sorted(marks),), asking, filtered, is_slow, (*shadows,))

    def _plan_model_call(self, agent: str) -> Plan:
        """Only `models` and budgets on tokens apply, and what they do not refuse is allowed."""
        rules = [rule for rule in self._contents.models if any_matcher(rule.agents)(agent)]
        budgets = [each for each in self._contents.budgets if each.counts_tokens and any_matcher(each.agents)(agent)]
        masks = result_filter([rule.masks for rule in rules if rule.masks])
        return Plan((*rules,), _MODEL_ALLOWED, (*budgets,), (), (), masks, False, ())

    def _deeds_of(self, name: str) -> set[str]:
        return {self._deeds[number] for numbers in self._deed_index.find(match_key(name)) for number in numbers}


def _reachable(rules: list[Rule]) -> list[Rule]:
    """Once a rule allows the action outright, the facts that later rules would need are not worth gathering."""
    for at, rule in enumerate(rules):
        if type(rule) is Rule and rule.evaluation.verdict == "allow" and rule.when is None and rule.unless is None:
            return [*rules[: at + 1], *(later for later in rules[at + 1 :] if later.evaluation.verdict != "allow")]
    return rules


def _is_judged(rule: Rule) -> bool:
    return any(isinstance(clause, JudgedClause) for clause in clauses(rule.when, rule.unless))
