"""The loader turns text into a Charter's contents, or reports every fault in it."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace

from xybern.charter import document, sources
from xybern.charter.conditions import RISKS, Compiler, Group
from xybern.charter.detectors import define_detectors, read_detectors
from xybern.charter.document import Node
from xybern.charter.entries import (
    OWNERS,
    Budget,
    Capability,
    Contents,
    Grant,
    Handoff,
    ModelRule,
    ResultRule,
    Rule,
    Traits,
)
from xybern.charter.holds import read_hold
from xybern.charter.identity import digest
from xybern.charter.index import Index
from xybern.charter.judged import read_endpoint
from xybern.charter.own_tests import read_test, read_time
from xybern.charter.paths import Path, read_path
from xybern.charter.reader import Reader
from xybern.exceptions import CharterError
from xybern.model.evaluation import DEFAULT_EXPIRY, STRICTNESS, BuiltIn, Evaluation, Verdict
from xybern.model.names import action_key, agent_key, match_key
from xybern.util.globs import any_matcher, name_matcher

Fields = dict[str, Node]

VERDICTS = tuple(STRICTNESS)
KEYS = {
    "the Charter": (
        "charter",
        "default",
        "agents",
        "actions",
        "rules",
        "budgets",
        "handoffs",
        "results",
        "tests",
        "detectors",
        "include",
        "judge",
        "models",
    ),
    "an agent": ("can",),
    "an action": ("labels", "risk"),
    "a rule": (
        *("id", "action", "agent", "server", "when", "unless"),
        *("then", "reason", "approvers", "expires", "until", "shadow"),
    ),
    "a budget": ("id", "action", "agent", "max", "sum", "per", "window", "then", "reason"),
    "a hand-off": ("id", "to", "from", "then", "otherwise", "reason", "lend", "approvers", "expires"),
    "`lend`": ("actions", "max_actions", "when", "for"),
    "a result rule": ("action", "agent", "mask", "max_length"),
    "a model rule": ("id", "agent", "can", "mask", "block", "reason"),
}
_ALL = ("*",)
_DOES: dict[Verdict, str] = {
    "allow": "allows this",
    "escalate": "asks a person first",
    "block": "blocks this",
    "terminate": "ends the session",
}


def load(text: str, origin: str) -> Contents:
    reader = Reader()
    try:
        contents = _Loader(reader).contents(*sources.documents(text, reader))
        if not reader.faults:
            return contents
    except document.Unparsable as error:
        reader.faults.append(error.args)
    faults = sorted(dict.fromkeys(reader.faults), key=lambda fault: fault[0])
    lines = (f"{sources.place(origin, line)}: {' '.join(message.splitlines())}" for line, message in faults)
    raise CharterError("\n".join(lines))


def _risks(traits: list[Traits]) -> Callable[[str], str | None]:
    index = Index(traits)

    @lru_cache(maxsize=1024)
    def risk_of(action: str) -> str | None:
        return max((entry.risk for entry in index.find("", action) if entry.risk), key=RISKS.index, default=None)

    return risk_of


class _Loader:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._ids: dict[tuple[str, str], int] = {}
        self._identities: Counter[str] = Counter()

    def contents(self, root: Node, *included: Node) -> Contents:
        read = self._reader
        top = self._fields(root, "the Charter", "charter", "default")
        files = [top, *(self._fields(node, "the Charter") for node in included)]
        for fields in files:
            if "charter" in fields and fields["charter"].value not in ("1", "1.0"):
                read.wrong_kind(fields["charter"], "`charter`", "1, the only version of the language")
        defaults: list[Verdict] = [
            read.choice(file["default"], "`default`", VERDICTS[:3]) for file in files if "default" in file
        ]
        verdict = max(defaults, key=VERDICTS.index) if defaults else VERDICTS[2]

        def sections(key: str) -> list[Node]:
            """A heading with nothing under it is a section whose entries are commented out."""
            own_only = key == "tests"  # An included file's tests are of that file alone.
            return [
                file[key] for file in (files[:1] if own_only else files) if key in file and file[key].value is not None
            ]

        def named(key: str) -> list[tuple[str, Node]]:
            return [entry for node in sections(key) for entry in read.mapping(node, f"`{key}`").items()]

        def listed(key: str) -> list[Node]:
            return [entry for node in sections(key) for entry in read.sequence(node, f"`{key}`")]

        define_detectors(named("detectors"), read)
        traits = [self._traits(*entry) for entry in named("actions")]
        risk_of = _risks(traits)
        self._compiler = Compiler(read, risk_of)
        return Contents(
            default=Evaluation(verdict, BuiltIn.DEFAULT, f"No rule matches, and the default {_DOES[verdict]}"),
            default_line=top.get("default", root).line,
            traits=traits,
            risk_of=risk_of,
            capabilities=[self._capability(*entry) for entry in named("agents")],
            rules=[self._rule(node) for node in listed("rules")],
            budgets=(budgets := self._budgets(listed("budgets"))),
            handoffs=[self._handoff(node) for node in listed("handoffs")],
            results=[self._result(node) for node in listed("results")],
            models=[self._model(node) for node in listed("models")],
            tests=tuple(read_test(node, read) for node in listed("tests")),
            marks=frozenset(self._compiler.marks),
            asks=self._compiler.asks,
            reads_conversation=self._compiler.reads_conversation,
            judge=read_endpoint(sections("judge"), read),
            judges=self._compiler.judges,
            reads_server=any(path.name == "server" for path in self._compiler.paths),
            reads_user="user" in [path.name for path in self._compiler.paths] + [budget.per for budget in budgets],
        )

    def _traits(self, name: str, node: Node) -> Traits:
        fields = self._fields(node, "an action")
        labels = self._names(fields, "labels", action_key, (), may_be_empty=True)
        risk = self._reader.choice(fields["risk"], "`risk`", RISKS) if "risk" in fields else None
        return Traits(node.line, (action_key(name),), _ALL, frozenset(labels), risk)

    def _capability(self, name: str, node: Node) -> Capability:
        can = self._names(self._fields(node, "an agent", "can"), "can", action_key, may_be_empty=True)
        listing = ", ".join(can[:10]) + (", …" if can[10:] else "")
        refusal = Evaluation("block", f"line {node.line}", f"Outside what {name} can do: {listing or 'nothing'}")
        return Capability(node.line, _ALL, (agent_key(name),), can, name_matcher(can, match_key), refusal)

    def _rule(self, node: Node) -> Rule:
        fields = self._fields(node, "a rule", "then")
        evaluation = self._verdict(fields, self._name(node, fields, "rule"), "block")
        permits = evaluation.verdict == "allow"
        when = unless = None
        if "when" in fields:
            when = self._compiler.condition(fields["when"], "`when`", strict=permits)
        if "unless" in fields:
            unless = self._compiler.condition(fields["unless"], "`unless`", strict=not permits)
        until = read_time(fields["until"], "`until`", self._reader)[1] if "until" in fields else None
        for key, path, test in (("server", "server", "like"), ("until", "time", "le")):  # Each is short for a clause.
            if key in fields and (until or key == "server"):
                written = Node(node.line, {path: Node(fields[key].line, {test: fields[key]})})
                clause = self._compiler.condition(written, f"`{key}`", strict=permits)
                when = clause if when is None else Group(True, (clause, when))
        is_shadow = "shadow" in fields and self._reader.boolean(fields["shadow"], "`shadow`")
        return Rule(node.line, *self._scope(fields), when, unless, evaluation, until, is_shadow)

    def _budgets(self, nodes: list[Node]) -> list[Budget]:
        # Budgets that match the same calls are numbered by their limits, so that reordering them swaps no counts.
        budgets = sorted(map(self._budget, nodes), key=lambda budget: (-(budget.window or 1e18), budget.limit))
        budgets = [replace(budget, identity=self._unique(budget.identity)) for budget in budgets]
        return sorted(budgets, key=lambda budget: budget.line)

    def _budget(self, node: Node) -> Budget:
        read = self._reader
        fields = self._fields(node, "a budget", "max")
        actions, agents = self._scope(fields)
        name = self._name(node, fields, "budget")
        tokens = "sum" in fields and fields["sum"].value == "tokens"
        summed = self._summed(fields["sum"]) if "sum" in fields and not tokens else None
        most = fields.get("max", Node(node.line, "0"))
        limit = read.number(most, "`max`")
        if "sum" not in fields:
            read.count(most, "`max`")
        elif limit < 0:
            read.wrong_kind(most, "`max`", "0 or more")
        per, per_path = self._per(fields["per"]) if "per" in fields else ("agent", None)
        window = read.duration(fields["window"], "`window`") if "window" in fields else None
        verdict = read.choice(fields["then"], "a budget's `then`", VERDICTS[1:]) if "then" in fields else "block"
        unit = summed.name if summed else "tokens" if tokens else "calls"
        if tokens and "action" in fields:
            read.fault(fields["action"], "tokens are used by model calls, not by tools; remove `action`")
        if tokens and per.startswith("args."):
            read.fault(fields["per"], "a model call has no arguments; count its tokens per agent, user or session")
        period = f" in {fields['window'].value}" if window else ""
        reason = read.optional_text(fields, "reason") or f"Over the budget of {limit:f} ({unit}) per {per}{period}"
        identity = f"id:{name}" if "id" in fields else digest(sorted(actions), sorted(agents), unit, per)
        budget = Budget(
            node.line, actions, agents, identity, per, summed, limit, window, verdict, name, reason, per_path
        )
        return replace(budget, actions=(), counts_tokens=True) if tokens else budget

    def _per(self, node: Node) -> tuple[str, Path | None]:
        if str(node.value).strip().startswith(("args.", "user.")):
            path = read_path(str(node.value).strip(), node, self._reader, lambda action: None)
            return path.name if path else "agent", path
        return self._reader.choice(node, "`per`", (*OWNERS, "args.NAME", "user.NAME")), None

    def _summed(self, node: Node) -> Path | None:
        typed = self._reader.text(node, "`sum`")
        if typed.startswith("args."):
            return read_path(typed, node, self._reader, lambda action: None)
        if typed:
            self._reader.wrong_kind(node, "`sum`", "`tokens`, or an argument, such as `args.amount`")
        return None

    def _handoff(self, node: Node) -> Handoff:
        fields = self._fields(node, "a hand-off", "to")
        name = self._name(node, fields, "hand-off")
        targets = self._names(fields, "to", agent_key)
        sources = self._names(fields, "from", agent_key, may_be_empty=True)
        admission = self._verdict(fields, name, "allow")
        if admission.verdict == "allow":  # Its `reason` is only for refusals.
            admission = Evaluation("allow", name, "The Charter allows this hand-off")
        reason = self._reader.optional_text(fields, "reason")
        reason = reason or f"Who may instruct {', '.join(targets)}: {', '.join(sources) or 'nobody'}"
        grant = None
        if "lend" in fields:
            identity = f"id:{name}" if "id" in fields else digest(sorted(targets), sorted(sources))
            grant = self._grant(fields["lend"], name, self._unique(identity))
        turned_away = fields.get("otherwise", Node(node.line, "block"))
        refusal = Evaluation(self._reader.choice(turned_away, "`otherwise`", VERDICTS[1:3]), name, reason)
        return Handoff(node.line, targets, sources, any_matcher(sources), admission, refusal, grant)

    def _grant(self, node: Node, rule: str, identity: str) -> Grant:
        read = self._reader
        fields = self._fields(node, "`lend`", "actions")
        actions = self._names(fields, "actions", action_key, may_be_empty=True)
        when = self._compiler.condition(fields["when"], "`when`", strict=True) if "when" in fields else None
        lasts = read.duration(fields["for"], "`for`") if "for" in fields else None
        most = read.count(fields["max_actions"], "`max_actions`") if "max_actions" in fields else None
        return Grant(node.line, rule, identity, actions, name_matcher(actions, match_key), when, lasts, most)

    def _result(self, node: Node) -> ResultRule:
        read = self._reader
        fields = self._fields(node, "a result rule")
        if isinstance(node.value, dict) and not fields.keys() & {"mask", "max_length"}:
            read.fault(node, "this result rule changes nothing; add `mask` or `max_length`")
        masks = read_detectors(fields["mask"], "`mask`", read) if "mask" in fields else {}
        most = read.count(fields["max_length"], "`max_length`", least=1) if "max_length" in fields else None
        return ResultRule(node.line, *self._scope(fields), masks, most)

    def _model(self, node: Node) -> ModelRule:
        read = self._reader
        fields = self._fields(node, "a model rule")
        if isinstance(node.value, dict) and not fields.keys() & {"can", "mask", "block"}:
            read.fault(node, "this model rule changes nothing; add `can`, `mask` or `block`")
        agents, can = self._scope(fields)[1], self._names(fields, "can", action_key, may_be_empty=True)
        masks, blocks = (
            read_detectors(fields[key], f"`{key}`", read) if key in fields else {} for key in ("mask", "block")
        )
        refusal = Evaluation(
            "block", self._name(node, fields, "model rule"), read.optional_text(fields, "reason") or ""
        )
        hiding = ResultRule(node.line, (), agents, masks, None) if masks else None
        return ModelRule(
            node.line, (), agents, None, None, refusal, can=can, covers=any_matcher(can), masks=hiding, blocks=blocks
        )

    def _fields(self, node: Node, what: str, *required: str) -> Fields:
        return self._reader.fields(node, what, KEYS[what], required)

    def _scope(self, fields: Fields) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return self._names(fields, "action", action_key), self._names(fields, "agent", agent_key)

    def _names(
        self,
        fields: Fields,
        key: str,
        as_key: Callable[[str], str],
        absent: tuple[str, ...] = _ALL,
        *,
        may_be_empty: bool = False,
    ) -> tuple[str, ...]:
        if key not in fields:
            return absent
        names = self._reader.texts(fields[key], f"`{key}`", may_be_empty=may_be_empty)
        for name in names:
            if "," in name:
                self._reader.fault(fields[key], f"`{name}` would be one name; for several write `[{name}]`")
        return tuple(dict.fromkeys(map(as_key, names)))

    def _name(self, node: Node, fields: Fields, kind: str) -> str:
        """Give the name that decisions use for this entry."""
        name = self._reader.optional_text(fields, "id")
        if not name:
            return f"line {node.line}"
        if (kind, name) in self._ids:
            first = self._ids[kind, name]
            self._reader.fault(fields["id"], f"the {kind} on line {first} is also called `{name}`; rename one")
        self._ids.setdefault((kind, name), node.line)
        return name

    def _unique(self, identity: str) -> str:
        """Entries that match the same things each keep a count of their own."""
        self._identities[identity] += 1
        seen = self._identities[identity]
        return identity if seen == 1 or identity.startswith("id:") else f"{identity}#{seen}"

    def _verdict(self, fields: Fields, name: str, absent: Verdict) -> Evaluation:
        read = self._reader
        verdict = read.choice(fields["then"], "`then`", VERDICTS) if "then" in fields else absent
        for key in ("approvers", "expires"):
            if key in fields and verdict != "escalate":
                read.fault(fields[key], f"`{key}` only goes with `then: escalate`; remove it, or change `then`")
        holds = (read_hold(fields, name, read),) if verdict == "escalate" else ()
        expires = read.duration(fields["expires"], "`expires`") if "expires" in fields else DEFAULT_EXPIRY
        subject = f"The rule {name}" if "id" in fields else f"The rule on {name}"
        reason = read.optional_text(fields, "reason") or f"{subject} {_DOES[verdict]}"
        return Evaluation(verdict, name, reason, holds=holds, expires=expires)
