"""Replay shows what another Charter would have made of past calls, keeping state on a scratch workspace."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from xybern.charter import Charter
from xybern.charter.checks.local import remembering_links
from xybern.charter.conditions import Condition, clauses
from xybern.charter.conversation.recorded import RecordedView
from xybern.charter.paths import Path
from xybern.model.evaluation import Charge, Evaluation, Verdict
from xybern.model.record import Content, Entry, Record, to_json
from xybern.model.replay import Change, Example, PastCall, Replay
from xybern.model.request import Context, Request
from xybern.procedure import decide
from xybern.util.steps import drive
from xybern.values.form import UNREADABLE
from xybern.values.masking import MASK
from xybern.values.shortening import is_shortened
from xybern.workspace.commit import spend
from xybern.workspace.simulation.stages import SimulatedStages
from xybern.workspace.state.counters import Counter
from xybern.workspace.storage.sqlite import SqliteStore
from xybern.workspace.storage.transaction import Transaction
from xybern.workspace.workspace import Workspace

_EXAMPLES = 3
_ENCODED_MASK = MASK.encode()
_read_arguments = msgspec.json.Decoder(dict).decode


def replay(charter: Charter, calls: Iterable[PastCall], shadow_since: str | None = None) -> Replay:
    """For the shadow Charter, what each process noted at the time stands in for what the ledger lacks."""
    result = Replay()
    changes: dict[tuple[str, Verdict, Verdict], Change] = {}
    with _scratch() as workspace, workspace.writing() as tx, remembering_links():
        rerun = _Rerun(charter, tx, shadow_since)
        for call in calls:
            result.total += 1
            now, was = rerun.decide(call), call.record.verdict or "allow"
            if now is None and rerun.lacked_conversation:
                result.untraced += 1
            elif now is None:
                result.hashed += call.arguments is None
                result.masked += call.arguments is not None
            elif now.verdict == was:
                result.unchanged += 1
            else:
                result.changed += 1
                key = (now.rule or "", was, now.verdict or "block")
                change = changes.get(key) or changes.setdefault(key, Change(*key, 0, []))
                change.count += 1
                if change.count <= _EXAMPLES:
                    content = None if call.arguments is None else Content(call.arguments)
                    change.examples.append(Example(Entry(call.record, content).decision(), now.reason or ""))
    result.changes = sorted(changes.values(), key=lambda change: -change.count)
    return result


class _Rerun:
    def __init__(self, charter: Charter, tx: Transaction, shadow_since: str | None) -> None:
        self._shadow_since = shadow_since
        self.lacked_conversation = False  # This is why the latest call could not be replayed.
        self._charter = charter
        self._tx = tx
        self._stages = SimulatedStages(charter, tx)
        self._ended: dict[str | None, Record] = {}
        self._paths = lru_cache(maxsize=4096)(self._paths_of)

    def decide(self, call: PastCall) -> Record | None:
        """Give the record that the call would now have, or None if the ledger lacks what the Charter reads."""
        was = call.record
        if was.session in self._ended:
            return self._ended[was.session]
        conversation = RecordedView(call.origins, call.prompt)
        request = _request_of(call, conversation)
        self._supply(call, request)
        paths = self._paths_read(request)
        lacks_arguments = paths and (call.arguments is None or _lacks(paths, request, bytes(call.arguments)))
        if lacks_arguments or self._lacks_answer(request) or self._lacks_results(request, conversation):
            self.lacked_conversation = not lacks_arguments
            if call.permitted:  # It keeps its verdict, so later calls still find it in their past.
                charges, marks = self._charter.charges_and_marks(request)
                self._spend(request, [charge for charge in charges if charge.amount is not None], marks)
            return None
        decided = drive(decide(request, self._stages))
        now = decided.entry.record
        if call.permitted and now.verdict == was.verdict == "escalate":  # The person's approval stands.
            self._spend(request, decided.evaluation.charges, decided.evaluation.marks)
        if now.verdict == "terminate" != was.verdict:
            self._ended[was.session] = replace(now, reason=f"The session had been ended: {now.reason}")
        return now

    def _supply(self, call: PastCall, request: Request) -> None:
        stages, note = self._stages, call.inputs.shadow
        if note is not None and note.since != self._shadow_since:
            note = None
        stages.given, stages.noted = Context(None, note.facts if note else None, call.inputs.judged), None
        if note is not None and note.verdict is not None:
            may_run = note.verdict in ("allow", "escalate")
            charges, marks = self._charter.charges_and_marks(request) if may_run else ((), ())
            stages.noted = Evaluation(note.verdict, note.rule, note.reason, charges, marks)

    def _lacks_results(self, request: Request, conversation: RecordedView) -> bool:
        """Doubt never allows anything, so a call that is allowed in spite of it needs nothing more."""
        stages = self._stages
        if not self._charter.contents.reads_conversation or stages.given.facts is not None:
            return False
        evaluation = self._charter.evaluate(request, stages.context(request))
        stages.noted = stages.noted or evaluation  # It need not be evaluated again.
        if evaluation.verdict == "allow":
            return False
        self._charter.facts(request)
        return conversation.fell_short

    def _lacks_answer(self, request: Request) -> bool:
        """Replay asks no model, so it needs the stored answer to each question that matters."""
        if not self._charter.contents.judges or self._stages.noted:
            return False
        return self._charter.next_question(request, self._stages.context(request)) is not None

    def _paths_read(self, request: Request) -> tuple[Path, ...]:
        if request.target is not None:
            return ()
        of_rules, of_budgets = self._paths(request.agent, request.action)
        if noted := self._stages.noted:
            return of_budgets if noted.charges else ()
        if not request.hops:
            return of_rules + of_budgets
        return (
            of_rules
            + of_budgets
            + _argument_paths(grant.when for grant, _ in self._charter.routes.grants_above(request))
        )

    def _paths_of(self, agent: str, action: str) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
        plan = self._charter.planner.plan(agent, action)
        counted = tuple(path for budget in plan.budgets for path in (budget.sum, budget.per_path) if path)
        return _argument_paths(part for rule in plan.rules for part in (rule.when, rule.unless)), counted

    def _spend(self, request: Request, charges: Sequence[Charge], marks: Sequence[str]) -> None:
        self._tx.now = round(request.time * 1e6)
        spend(self._tx, request, marks, [Counter(self._tx, charge, request.enforced) for charge in charges])


def _request_of(call: PastCall, conversation: RecordedView) -> Request:
    record = call.record
    return Request(
        record.agent or "",
        record.action or "",
        {} if call.arguments is None else _read_arguments(call.arguments),
        record.id,
        record.time.timestamp(),
        record.session or "",
        record.chain or "",
        record.step or 1,
        record.user,
        call.hops,
        record.target,
        call.prompt,
        record.enforced,
        conversation=conversation,
        attributes=call.inputs.attributes,
        server=call.inputs.server,
    )


def _argument_paths(conditions: Iterable[Condition | None]) -> tuple[Path, ...]:
    """Attributes are kept only where arguments are, so their paths count too."""
    paths = (path for clause in clauses(*conditions) for path in (clause.path, *clause.refs))
    return tuple(path for path in paths if path.reads_arguments or path.reads_attributes)


def _lacks(paths: Sequence[Path], request: Request, encoded: bytes) -> bool:
    """One of these paths leads to something that was masked or cut off when the call was recorded."""
    is_masked = _ENCODED_MASK in encoded or bool(request.attributes and _ENCODED_MASK in to_json(request.attributes))
    gaps = [MASK] * is_masked + [UNREADABLE] * is_shortened(encoded)
    return bool(gaps) and any(gap in repr(path.find(request)) for gap in gaps for path in paths)


@contextmanager
def _scratch() -> Iterator[Workspace]:
    """It is in a file, since what a million calls have spent should not be held in memory."""
    with (
        tempfile.TemporaryDirectory(prefix="xybern-") as folder,
        closing(SqliteStore(os.path.join(folder, "replay.db"))) as store,
    ):
        yield Workspace(store, os.urandom(32))
