"""Comparing what tools did with what the ledger says. It reads the ledger as an auditor would, from an export."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from soak.sheet import Call, Ending, Tool
from soak.stage import CHARTER, Site
from xybern.ledger.checkpoint import open_checkpoint
from xybern.ledger.merkle import verify_consistency

_RULES = yaml.safe_load(CHARTER)
BUDGET, GRANT = _RULES["budgets"][0]["max"], _RULES["handoffs"][0]["lend"]["max_actions"]


class Violation(NamedTuple):
    kind: str
    detail: str


class _Line(msgspec.Struct, gc=False):
    id: str
    kind: str
    action: str | None = None
    verdict: str | None = None
    enforced: bool = False
    session: str = ""
    target: str | None = None
    escalation_id: str | None = None
    outcome: str | None = None
    arguments: dict[str, Any] = {}


class _Ledger:
    """What the records say of each call, by its name."""

    def __init__(self, export: Path) -> None:
        self.verdicts: Counter[str] = Counter()  # all but the holds on the way to one
        self.permitted: set[str] = set()
        self.finished: set[str] = set()
        self.approvals: Counter[str] = Counter()  # how often each was spent
        unfinished: dict[str | None, str] = {}
        with export.open("rb") as file:
            next(file)
            for line in map(msgspec.json.Decoder(_Line).decode, file):
                if line.kind == "outcome" and line.target in unfinished:
                    self.finished.add(unfinished.pop(line.target))
                elif line.kind == "action" and not (line.enforced and line.verdict == "escalate"):
                    name = line.arguments.get("call", line.session)
                    self._take(name, line)
                    if line.outcome is None:
                        unfinished[line.id] = name

    def _take(self, name: str, line: _Line) -> None:
        self.verdicts[name] += 1
        if line.verdict == "allow" or not line.enforced:
            self.permitted.add(name)
        if line.verdict == "allow" and line.escalation_id:
            self.approvals[line.escalation_id] += 1
        if line.outcome:
            self.finished.add(name)


def check(site: Site, approved: dict[int, set[str]], checkpoints: list[str]) -> Iterator[Violation]:
    """`checkpoints` were taken during the faults."""
    export = site.home / "export.jsonl"
    with export.open("wb") as file:
        exported = site.xybern("ledger", "export", output=file)
    if exported.returncode:
        yield Violation("ledger", exported.stderr)
        return
    ledger = _Ledger(export)
    yield from _check_calls(site, ledger)
    yield from _check_limits(site, approved)
    for id, times in ledger.approvals.items():
        if times > 1:
            yield Violation("approval", f"The ledger shows {id} spent {times} times")
    yield from _check_evidence(site, export, checkpoints)


def _check_calls(site: Site, ledger: _Ledger) -> Iterator[Violation]:
    for seat in site.seats:
        for number in range(seat.sheet.dials.begun):
            name, call = f"{seat.sheet.name}:{number}", seat.sheet.calls[number]
            for kind, what in _faults_of(call, name, seat.enforces, ledger):
                yield Violation(kind, f"{name} ({Tool(call.tool).name}, {Ending(call.ending).name}) {what}")
            ledger.verdicts.pop(name, None)
            ledger.finished.discard(name)
    for name in {*ledger.verdicts, *ledger.finished}:
        yield Violation("record", f"The ledger tells of {name}, which no worker made")


def _faults_of(call: Call, name: str, enforced: bool, ledger: _Ledger) -> Iterator[tuple[str, str]]:
    was_stopped, records = call.ending not in (Ending.killed, Ending.returned), ledger.verdicts[name]
    is_forbidden = enforced and call.tool in (Tool.wipe, Tool.unlent)
    if call.runs and (is_forbidden or was_stopped or (records and name not in ledger.permitted)):
        yield "refusal", "was refused, and ran"
    if call.ending == Ending.crashed or (was_stopped and not enforced):
        yield "harm", "raised what it should not"
    if call.ending == Ending.refused and call.tool == Tool.read:
        yield "harm", "was refused by no rule"
    if call.runs > 1 or (call.ending == Ending.returned and not call.runs):
        yield "harm", f"ran {call.runs} times"
    # With a full disk, enforcing still runs nothing unrecorded. Observing goes on, and says what it drops.
    if records > 1 or (call.runs and not records and (enforced or not call.disk_was_full)):
        yield "record", f"has {records} records"
    if name in ledger.finished and not call.runs:
        yield "record", "is recorded as having run, and did not"
    if call.ending == Ending.returned and records and name not in ledger.finished and not call.disk_was_full:
        yield "outcome", "has lost its outcome"


def spending(site: Site) -> dict[int, Counter[int]]:
    """For each tool with a limit, how much was really done against each budget, grant or host."""
    spent: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for seat in site.seats:
        for call in seat.sheet.calls[: seat.sheet.dials.begun] if seat.enforces else ():
            spent[call.tool][call.group] += call.runs * (call.amount or 1)
    return spent


def _check_limits(site: Site, approved: dict[int, set[str]]) -> Iterator[Violation]:
    spent = spending(site)
    for kind, tool, limit in ("budget", Tool.refund, BUDGET), ("grant", Tool.block_ip, GRANT):
        for group, used in spent[tool].items():
            if used > limit:
                yield Violation(kind, f"{tool.name} used {used} of {limit}, for {group}")
    for host, runs in spent[Tool.isolate].items():
        if runs > len(approved[host]):
            yield Violation("approval", f"Host {host} was isolated {runs} times, on {len(approved[host])} approvals")


def _check_evidence(site: Site, export: Path, checkpoints: list[str]) -> Iterator[Violation]:
    head = site.desk.ledger_head()
    for what in [], [export, "--key", head.key]:
        if (verified := site.xybern("ledger", "verify", *what)).returncode:
            yield Violation("ledger", verified.stdout + verified.stderr)
    now = open_checkpoint(head.checkpoint, head.key)
    for then in (open_checkpoint(note, head.key) for note in checkpoints):
        proof = site.desk.consistency(then.size, now.size) if then.size <= now.size else []
        if not verify_consistency(then.size, then.root, now.size, now.root, proof):
            yield Violation("ledger", f"It no longer begins with the {then.size:,} records that it once signed")
