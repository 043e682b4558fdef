"""What another Charter would have made of past calls, with budgets, grants and history kept on a scratch workspace."""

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
from xybern.charter.paths import Path
from xybern.model.evaluation import Charge, Evaluation, Verdict
from xybern.model.record import Content, Entry
from xybern.model.replay import Change, Example, PastCall, Replay
from xybern.model.request import Request
from xybern.values.form import UNREADABLE
from xybern.values.masking import MASK
from xybern.values.shortening import is_shortened
from xybern.workspace.commit import after_limits
from xybern.workspace.state import history
from xybern.workspace.state.counters import Counter
from xybern.workspace.storage.sqlite import SqliteStore
from xybern.workspace.storage.transaction import Transaction
from xybern.workspace.workspace import Workspace

_EXAMPLES = 3
_ENCODED_MASK = MASK.encode()
_read_arguments = msgspec.json.Decoder(dict).decode


def replay(charter: Charter, calls: Iterable[PastCall]) -> Replay:
    result = Replay()
    changes: dict[tuple[str, Verdict, Verdict], Change] = {}
    with _scratch() as tx, remembering_links():
        rerun = _Rerun(charter, tx)
        for call in calls:
            result.total += 1
            match, was = rerun.judge(call), call.record.verdict or "allow"
            if match is None:
                result.hashed += call.arguments is None
                result.masked += call.arguments is not None
            elif match.verdict == was:
                result.unchanged += 1
            else:
                result.changed += 1
                key = (match.rule, was, match.verdict)
                change = changes.get(key) or changes.setdefault(key, Change(*key, 0, []))
                change.count += 1
                if change.count <= _EXAMPLES:
                    content = None if call.arguments is None else Content(call.arguments)
                    change.examples.append(Example(Entry(call.record, content).decision(), match.reason))
    result.changes = sorted(changes.values(), key=lambda change: -change.count)
    return result


class _Rerun:
    def __init__(self, charter: Charter, tx: Transaction) -> None:
        self._charter = charter
        self._tx = tx
        self._ended: dict[str, Evaluation] = {}
        self._foregone = lru_cache(maxsize=4096)(self._whatever_the_call)
        self._paths = lru_cache(maxsize=4096)(self._paths_of)

    def judge(self, call: PastCall) -> Evaluation | None:
        """The call's new verdict, or None if the ledger lacks something that the Charter reads."""
        record = call.record
        if record.session in self._ended:
            return self._ended[record.session]
        is_own_call = record.target is None and not call.hops
        match = (is_own_call and self._foregone(record.agent or "", record.action or "")) or self._match(call)
        if match and match.verdict == "terminate" != record.verdict:
            self._ended[record.session or ""] = replace(match, reason=f"The session had been ended: {match.reason}")
        return match

    def _whatever_the_call(self, agent: str, action: str) -> Evaluation | None:
        """The verdict, if the Charter has no condition on this action and keeps no count or history of it."""
        plan = self._charter.planner.plan(agent, action)
        if plan.budgets or plan.marks or any(rule.when or rule.unless for rule in plan.rules):
            return None
        return self._charter.match(Request(agent, action, {}))

    def _match(self, call: PastCall) -> Evaluation | None:
        charter, record, action = self._charter, call.record, _action_of(call)
        paths = self._paths(action.agent, action.name) if action.target is None else ()
        if action.hops and action.target is None and (grants := charter.routes.grants_above(action)):
            paths += _argument_paths(grant.when for grant, _ in grants)
        if paths and not _restore_arguments(action, call, paths):
            self._count_if_permitted(call, action)
            return None

        history.fill_in(self._tx, charter, action)
        match = charter.match(action)
        if match.charges or match.marks:
            counters = self._counters(action, match.charges)
            match = after_limits(match, counters)
            approved = call.permitted and match.verdict == record.verdict == "escalate"
            if match.verdict == "allow" or approved:
                self._spend(action, match.marks, counters)
        return match

    def _paths_of(self, agent: str, action: str) -> tuple[Path, ...]:
        plan = self._charter.planner.plan(agent, action)
        summed = (budget.sum for budget in plan.budgets if budget.sum)
        return (*_argument_paths(part for rule in plan.rules for part in (rule.when, rule.unless)), *summed)

    def _count_if_permitted(self, call: PastCall, action: Request) -> None:
        """A call that cannot be judged again keeps its verdict, so later calls still find it in their past."""
        if call.permitted:
            charges, marks = self._charter.charges_and_marks(action)
            known = [charge for charge in charges if charge.amount is not None]
            self._spend(action, marks, self._counters(action, known))

    def _counters(self, action: Request, charges: Sequence[Charge]) -> list[Counter]:
        self._tx.now = round(action.time * 1e6)
        return [Counter(self._tx, charge, action.enforced) for charge in charges]

    def _spend(self, action: Request, marks: Sequence[str], counters: list[Counter]) -> None:
        if marks:
            history.leave(self._tx, action, marks)
        for counter in counters:
            counter.spend()


def _action_of(call: PastCall) -> Request:
    record = call.record
    return Request(
        record.agent or "",
        record.action or "",
        {},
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
    )


def _argument_paths(conditions: Iterable[Condition | None]) -> tuple[Path, ...]:
    return tuple(clause.path for clause in clauses(*conditions) if clause.path.reads_arguments)


def _restore_arguments(action: Request, call: PastCall, paths: Sequence[Path]) -> bool:
    """Whether the ledger still has everything that these paths lead to."""
    if call.arguments is None:
        return False
    encoded = bytes(call.arguments)
    action.arguments = _read_arguments(encoded)
    gaps = [
        gap for gap, is_there in ((MASK, _ENCODED_MASK in encoded), (UNREADABLE, is_shortened(encoded))) if is_there
    ]
    return not any(gap in repr(path.find(action)) for gap in gaps for path in paths)


@contextmanager
def _scratch() -> Iterator[Transaction]:
    """In a file, since what a million calls have spent should not be held in memory."""
    with (
        tempfile.TemporaryDirectory(prefix="xybern-") as folder,
        closing(SqliteStore(os.path.join(folder, "replay.db"))) as store,
        Workspace(store, os.urandom(32)).writing() as tx,
    ):
        yield tx
