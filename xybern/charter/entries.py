"""A loaded Charter is made of these entries."""

from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from xybern.charter.conditions import Condition
from xybern.charter.identity import counter
from xybern.charter.judged import JudgeEndpoint
from xybern.charter.owners import owners_at
from xybern.charter.paths import Path
from xybern.charter.readings import as_number
from xybern.model.evaluation import EXACT, Charge, Evaluation, Verdict
from xybern.model.names import action_key, agent_key
from xybern.model.request import Context, Hop, Request
from xybern.util.globs import Matcher

_ONE = Decimal(1)
_MAX_DIGITS = 100  # Nobody means an amount with more digits than this on either side of the point.

OWNERS: dict[str, Callable[[Request], str | None]] = {
    "agent": lambda request: agent_key(request.agent),
    "workspace": lambda action: None,
    "user": lambda request: request.user,
    "session": lambda request: request.own_session,
    "chain": lambda request: request.chain,
}


def joined(one: Evaluation, other: Evaluation) -> Evaluation:
    """Two escalations become one, which needs the approvers of both and has the shorter time."""
    named = other if other.approvers > one.approvers else one
    return replace(named, holds=one.held_by + other.held_by, expires=min(one.expires, other.expires))


def _doubting(reason: str, path: str) -> str:
    return f"{reason} ({path} could not be read)"


class ScopedEntry(Struct, frozen=True):
    """This applies to the actions and agents that match its globs, which are normalised as names are."""

    line: int
    actions: tuple[str, ...]
    agents: tuple[str, ...]


class Rule(ScopedEntry, frozen=True):
    when: Condition | None
    unless: Condition | None
    evaluation: Evaluation
    until: float | None = None  # It lapses at this time, which `when` tests too.
    is_shadow: bool = False

    def apply(self, request: Request, context: Context) -> Evaluation | None:
        """Give its evaluation if it matches. In doubt, a rule that restricts matches and one that allows does not."""
        when = True if self.when is None else self.when.holds(request, context)
        if when is False:
            return None
        unless = False if self.unless is None else self.unless.holds(request, context)
        if unless is True:
            return None
        if when is True and unless is False:
            return self.evaluation
        if self.evaluation.verdict == "allow":
            return None
        return replace(self.evaluation, reason=_doubting(self.evaluation.reason, str(unless or when)))


class Capability(ScopedEntry, frozen=True):
    """This is an entry of `agents`."""

    can: tuple[str, ...]
    covers: Matcher
    refusal: Evaluation


class Traits(ScopedEntry, frozen=True):
    """This is an entry of `actions`."""

    labels: frozenset[str]
    risk: str | None


class ResultRule(ScopedEntry, frozen=True):
    masks: dict[str, Callable[[str], str]]
    max_length: int | None


class ModelRule(Rule, frozen=True, kw_only=True):
    """An entry of `models`. A call's arguments are its `model`, and the detectors that `found` something in it."""

    can: tuple[str, ...]
    covers: Matcher
    masks: ResultRule | None
    blocks: dict[str, Callable[[str], str]]

    def apply(self, request: Request, context: Context) -> Evaluation | None:
        model, found = str(request.arguments.get("model", "")), request.arguments.get("found")
        if not self.covers(action_key(model)):
            reason = f"{request.agent} may use only these models: {', '.join(self.can) or 'none'}"
        elif held := [name for name in self.blocks if isinstance(found, list) and name in found]:
            reason = f"What would be sent to the model holds {' and '.join(held)}"
        else:
            return None
        return Evaluation("block", self.evaluation.rule, self.evaluation.reason or reason)


class Budget(ScopedEntry, frozen=True):
    identity: str
    per: str
    sum: Path | None
    limit: Decimal
    window: float | None
    verdict: Verdict
    rule: str
    reason: str
    per_path: Path | None = None
    counts_tokens: bool = False  # A model call takes nothing when it is decided, and its tokens once they are known.

    def charges(self, request: Request, counters: Collection[str] | None = None) -> list[Charge]:
        """Each value of `per_path` is charged in full. A process that keeps its values names its `counters` instead."""
        charge = self.charge(request)
        if self.per_path is None:
            return [charge]
        if counters is None:
            names = [self._counter(owner) for owner in owners_at(self.per_path, request)]
        else:
            names = [name for name in counters if name.startswith(charge.counter.removesuffix("null]"))]
        if not names or charge.counter in names:
            return [replace(charge, amount=None, reason=_doubting(self.reason, self.per))]
        return [replace(charge, counter=name) for name in names]

    def _counter(self, owner: str | None) -> str:
        return counter("budget", self.identity, self.per, owner)

    def charge(self, request: Request) -> Charge:
        amount = _ONE if self.sum is None else _total(self.sum.elements(request), self.sum.optional)
        amount = Decimal(0) if self.counts_tokens else amount
        reason = self.reason
        if self.sum and amount is None:
            reason += f" ({self.sum.name} is negative or could not be read)"
        name = self._counter(None if self.per_path else OWNERS[self.per](request))
        return Charge(name, amount, self.limit, self.window, self.verdict, self.rule, reason)


def _total(values: list[Any], optional: bool) -> Decimal | None:
    total = Decimal(0)
    for number in map(as_number, values):
        if number is None or number < 0 or abs(number.adjusted()) > _MAX_DIGITS:
            return None
        total = EXACT.add(total, number)
    return total if values or optional else None


class Grant(Struct, frozen=True):
    line: int
    rule: str
    identity: str
    actions: tuple[str, ...]
    covers: Matcher
    when: Condition | None
    lasts: float | None
    max_actions: int | None

    def objection(self, request: Request, context: Context, hop: Hop) -> str | None:
        """Say why the grant does not cover this action, if it does not."""
        if not self.covers(action_key(request.action)):
            return f"{hop.source} lent {hop.target} only: {', '.join(self.actions) or 'nothing'}"
        if self.lasts is not None and not request.time - hop.since < self.lasts:
            return f"{_described(hop)} has expired"
        if self.when is None or (answer := self.when.holds(request, context)) is True:
            return None
        reason = f"{_described(hop)} does not cover this call"
        return _doubting(reason, answer) if answer else reason

    def charge(self, request: Request, hop: Hop) -> Charge | None:
        if self.max_actions is None:
            return None
        name = counter("grant", self.identity, agent_key(hop.source), agent_key(hop.target), request.chain)
        reason = f"{_described(hop)} is used up (max_actions: {self.max_actions})"
        return Charge(name, _ONE, Decimal(self.max_actions), None, "block", self.rule, reason)


def _described(hop: Hop) -> str:
    return f"The grant from {hop.source} to {hop.target}"


class Handoff(Struct, frozen=True):
    line: int
    targets: tuple[str, ...]
    sources: tuple[str, ...]
    admits: Matcher
    admission: Evaluation
    refusal: Evaluation
    grant: Grant | None


class Step(Struct, frozen=True):
    line: int
    agent: str
    action: str
    arguments: dict[str, Any]  # These are in JSON form.
    expect: Verdict
    target: str | None = None
    on_behalf_of: str | None = None
    server: str | None = None
    prompts: tuple[str, ...] = ()  # The person says these before it.
    result: Any = None  # The tool returns this, if the call is allowed.
    fails: bool = False  # The result is the text of an error.
    at: float | None = None
    judge: bool | None = None  # The model gives this answer to each question.


class CharterTest(Struct, frozen=True):
    """A test is a series of steps in one session."""

    prompt: str | None
    user: str | None
    steps: tuple[Step, ...]
    attributes: dict[str, Any] | None = None
    at: float | None = None


class Contents(Struct, frozen=True):
    default: Evaluation
    default_line: int
    traits: list[Traits]
    risk_of: Callable[[str], str | None]  # This gives what `actions` declares for a tool.
    capabilities: list[Capability]
    rules: list[Rule]
    budgets: list[Budget]
    handoffs: list[Handoff]
    results: list[ResultRule]
    tests: tuple[CharterTest, ...]
    marks: frozenset[str]  # Some condition reads each of these marks of history.
    reads_conversation: bool  # Some condition reads what the person said, or what tools returned.
    asks: bool  # This is true if a condition needs history or facts.
    judge: JudgeEndpoint | None = None
    judges: bool = False  # This is true if a condition asks a model.
    reads_user: bool = False
    reads_server: bool = False
    models: list[ModelRule] = []
