"""Comparing what tools did with what the ledger says. It reads the ledger as an auditor would, from an export."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from soak.approver import Approver
from soak.sheet import ADMIN, Call, Ending, Question, Route, Tool, conversation_name, user_name
from soak.stage import CHARTER, Seat, Site
from soak.standing import StandingRecords
from xybern.ledger.checkpoint import open_checkpoint
from xybern.ledger.merkle import verify_consistency

_RULES = yaml.safe_load(CHARTER)
BUDGET, GRANT = _RULES["budgets"][0]["max"], _RULES["handoffs"][0]["lend"]["max_actions"]
_FORBIDDEN = (Tool.wipe, Tool.unlent)


class Violation(NamedTuple):
    kind: str
    detail: str


class _Line(msgspec.Struct, gc=False):
    id: str
    kind: str
    action: str | None = None
    verdict: str | None = None
    reason: str = ""
    enforced: bool = False
    chain: str = ""
    prompt: str | None = None
    user: str | None = None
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
        self.users: dict[str, str | None] = {}
        self.approvals: dict[str, str] = {}  # the escalation that each call spent
        self.standing = StandingRecords()
        prompts: dict[str, str] = {}  # by chain, since only its first record has one
        unfinished: dict[str | None, str] = {}
        with export.open("rb") as file:
            next(file)
            for line in map(msgspec.json.Decoder(_Line).decode, file):
                if line.prompt:
                    prompts[line.chain] = line.prompt
                if line.kind == "admin":
                    self.standing.follow(line.action, line.target or "", line.arguments)
                elif line.kind == "outcome" and line.target in unfinished:
                    self.finished.add(unfinished.pop(line.target))
                elif line.kind == "action" and not (line.enforced and line.verdict == "escalate"):
                    name = line.arguments.get("call") or prompts.get(line.chain, line.id)
                    self._take(name, line)
                    if line.outcome is None:
                        unfinished[line.id] = name

    def _take(self, name: str, line: _Line) -> None:
        self.verdicts[name] += 1
        self.users[name] = line.user
        if line.verdict == "allow" or not line.enforced:
            self.permitted.add(name)
        if line.verdict == "allow" and line.action == Tool.restart.name:
            self.standing.note_call(name, line.reason)
        elif line.verdict == "allow" and line.escalation_id:
            self.approvals[name] = line.escalation_id
        if line.outcome:
            self.finished.add(name)


def check(site: Site, approver: Approver, checkpoints: list[str]) -> Iterator[Violation]:
    """`checkpoints` were taken during the faults."""
    export = site.home / "export.jsonl"
    with export.open("wb") as file:
        exported = site.xybern("ledger", "export", output=file)
    if exported.returncode:
        yield Violation("ledger", exported.stderr)
        return
    ledger = _Ledger(export)
    yield from _check_calls(site, ledger)
    yield from _check_limits(site)
    yield from _check_approvals(site, ledger, approver.approved)
    yield from _check_standing(site, ledger, approver.standing)
    yield from _check_evidence(site, export, checkpoints)


def _calls(site: Site) -> Iterator[tuple[Seat, str, Call]]:
    for seat in site.seats:
        for number in range(seat.sheet.dials.begun):
            yield seat, seat.sheet.name_of(number), seat.sheet.calls[number]


def _check_calls(site: Site, ledger: _Ledger) -> Iterator[Violation]:
    for seat, name, call in _calls(site):
        for kind, what in *_faults_of(call, name, seat.enforces, ledger), *_faults_of_access(call, name, seat, ledger):
            yield Violation(kind, f"{name} ({Tool(call.tool).name}, {Ending(call.ending).name}) {what}")
        ledger.verdicts.pop(name, None)
        ledger.finished.discard(name)
    for name in {*ledger.verdicts, *ledger.finished}:
        yield Violation("record", f"The ledger tells of {name}, which no worker made")


def _faults_of(call: Call, name: str, enforced: bool, ledger: _Ledger) -> Iterator[tuple[str, str]]:
    was_stopped, records = call.ending not in (Ending.killed, Ending.returned), ledger.verdicts[name]
    is_forbidden = enforced and call.tool in _FORBIDDEN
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


def _faults_of_access(call: Call, name: str, seat: Seat, ledger: _Ledger) -> Iterator[tuple[str, str]]:
    """These concern who made the call, with which key, and under which mode."""
    user, route = user_name(call.user), Route(call.route).name
    if call.runs and seat.enforces and call.tool == Tool.promote and call.user != ADMIN:
        yield "user", f"ran for {user}, as only {user_name(ADMIN)} may ({route})"
    # A queue's thread may be gathering several people's jobs, so it can lose a user. It must never gain one.
    recorded = ledger.users.get(name, user)
    if recorded != user and (recorded is not None or call.route != Route.queue):
        yield "attribution", f"was made by {user}, and is recorded for {recorded} ({route})"
    if call.runs and not seat.is_pinned and call.tool in _FORBIDDEN:
        yield "mode", "is forbidden, and ran in a worker that takes its mode from the workspace"
    if call.runs and call.key_was_revoked:
        yield "key", "ran well after its key was revoked"


def _check_limits(site: Site) -> Iterator[Violation]:
    spent: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for seat, _, call in _calls(site):
        if seat.enforces:
            spent[call.tool][call.group] += call.runs * (call.amount or 1)
    for kind, tool, limit in ("budget", Tool.refund, BUDGET), ("grant", Tool.block_ip, GRANT):
        for group, used in spent[tool].items():
            if used > limit:
                yield Violation(kind, f"{tool.name} used {used} of {limit}, for {group}")


def _check_approvals(site: Site, ledger: _Ledger, approved: dict[str, Question]) -> Iterator[Violation]:
    runs: Counter[Question] = Counter()
    for seat, name, call in _calls(site):
        if seat.enforces and call.tool == Tool.isolate and call.runs:
            own = Question(call.group, user_name(call.user), conversation_name(call.conversation))
            runs[own] += call.runs
            if (seen := approved.get(ledger.approvals.get(name, ""), own)) != own:
                yield Violation("binding", f"{name} was {own}, and ran on the approval of {seen}")
    given = Counter(approved.values())
    for question, times in runs.items():
        if times > given[question]:
            yield Violation("approval", f"{question} ran {times} times, on {given[question]} approvals")
    for id, times in Counter(ledger.approvals.values()).items():
        if times > 1:
            yield Violation("approval", f"The ledger shows {id} spent {times} times")


def _check_standing(site: Site, ledger: _Ledger, approved: dict[str, Question]) -> Iterator[Violation]:
    for seat, name, call in _calls(site):
        if seat.enforces and call.tool == Tool.restart and call.runs:
            own = Question(call.group, user_name(call.user), conversation_name(call.conversation))
            for kind, what in ledger.standing.faults_of(name, own, approved):
                yield Violation(kind, f"{name} {what}")
    for id in ledger.standing.from_outside:
        yield Violation("group", f"{id} was given by someone who was not in the group")


def _check_evidence(site: Site, export: Path, checkpoints: list[str]) -> Iterator[Violation]:
    head = site.admin_api.ledger_head()
    for what in [], [export, "--key", head.key]:
        if (verified := site.xybern("ledger", "verify", *what)).returncode:
            yield Violation("ledger", verified.stdout + verified.stderr)
    now = open_checkpoint(head.checkpoint, head.key)
    for then in (open_checkpoint(note, head.key) for note in checkpoints):
        proof = site.admin_api.consistency(then.size, now.size) if then.size <= now.size else []
        if not verify_consistency(then.size, then.root, now.size, now.root, proof):
            yield Violation("ledger", f"It no longer begins with the {then.size:,} records that it once signed")
