"""Rounds of calls, with faults in the middle of each, and then the reckoning."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from math import ceil
from pathlib import Path
from random import Random
from typing import NamedTuple

from soak import checker, faults
from soak.approver import Approver
from soak.checker import Violation
from soak.sheet import Ending, Tool
from soak.stage import PERSON, Site, Stage
from tests.support import eventually

_AT_ONCE = 3  # faults
_CALM = 0.02  # the share of the calls that comes after the last fault
_KEYS_EVERY = 4  # rounds
_GRACE = 6.0  # Workers get so many seconds, free of faults, to hear that their key is revoked.


class Plan(NamedTuple):
    seed: int
    actions: int
    faults: int
    with_servers: bool = True
    bugs: str = ""


class Result(NamedTuple):
    faults: Counter[str]
    calls: Counter[tuple[str, Tool, Ending]]  # by workspace
    records: int
    violations: list[Violation]


def run(plan: Plan, folder: Path) -> Result:
    with ExitStack() as stack:
        stage = Stage(stack, folder, plan.seed, plan.actions, plan.with_servers, plan.bugs)
        approvers = {site: Approver(site.admin_api, PERSON) for site in stage.sites}
        for approver in approvers.values():
            stack.callback(approver.leave)
        checkpoints: dict[Site, list[str]] = {site: [] for site in stage.sites}
        struck: Counter[str] = Counter()
        for _ in _rounds(plan, stage, struck):
            for site in stage.sites:
                checkpoints[site].append(site.admin_api.ledger_head().checkpoint)
        violations = list(_recover(stage))
        _dismiss(stage)
        for approver in approvers.values():
            approver.leave()

        def check(site: Site) -> list[Violation]:
            return list(checker.check(site, approvers[site], checkpoints[site]))

        violations += [violation for found in ThreadPoolExecutor().map(check, stage.sites) for violation in found]
        return Result(struck, _tally(stage), sum(site.admin_api.status().records for site in stage.sites), violations)


def _rounds(plan: Plan, stage: Stage, struck: Counter[str]) -> Iterator[None]:
    """Calls are let loose just before the faults, during them, and as they are mended."""
    random, deck = Random(plan.seed), list[faults.Fault]()
    kinds = faults.ANYWHERE + (faults.WITH_SERVERS if plan.with_servers else ())
    step = (1 - 2 * _CALM) / max(ceil(plan.faults / _AT_ONCE), 1) / 3
    _set_pause(stage, 0.04)  # or one outage would use up a round's calls
    done = _allow(stage, _CALM)
    _wait_for_calls(stage)
    while struck.total() < plan.faults:
        for seat in stage.seats:
            seat.sheet.dials.round += 1
        done = _allow(stage, done + step)
        revokes = plan.with_servers and stage.seats[0].sheet.dials.round % _KEYS_EVERY == 1
        if plan.with_servers:
            stage.start_newcomer("newcomer")
        if revokes:
            _revoke_keys(stage)
        for _ in range(min(_AT_ONCE, plan.faults - struck.total())):
            deck = deck or random.sample(kinds, len(kinds))
            fault = deck.pop()
            time.sleep(random.uniform(0.02, 0.1))
            with suppress(faults.NoChance):
                fault(stage, Random(random.random()))
                struck[fault.__name__] += 1
        if revokes:  # A worker that fails open must not take an outage for the end of its revocation.
            stage.relays[0].is_down = True
        done = _allow(stage, done + step)
        if revokes:
            eventually(stage.start_newcomer("newcomer-in-outage").is_idle, 120)
        time.sleep(random.uniform(0.2, 1.3))
        stage.mend()
        done = _allow(stage, done + step)
        _wait_for_calls(stage)
        stage.replace_revoked_keys()
        yield
    _allow(stage, 1 - _CALM)
    _wait_for_calls(stage)


def _revoke_keys(stage: Stage) -> None:
    holders = stage.revoke_keys()
    stage.start_newcomer("newcomer-revoked", holders[0].environment["XYBERN_API_KEY"])
    time.sleep(_GRACE)
    for seat in holders:
        seat.sheet.dials.key_is_revoked = True


def _recover(stage: Stage) -> Iterator[Violation]:
    """Refusing everything would be safe too, so each worker must be seen to work again."""
    _set_pause(stage, 2.5)  # longer than a client leaves a slow server alone
    before = [seat.sheet.dials.begun for seat in stage.seats]
    _allow(stage, 1, limit=1)
    _wait_for_calls(stage)
    for seat, start in zip(stage.seats, before, strict=True):
        reads = [call for call in seat.sheet.calls[start:] if call.tool == Tool.read]
        if reads and not any(call.runs for call in reads):
            yield Violation("harm", f"{seat.sheet.name} never recovered")


def _dismiss(stage: Stage) -> None:
    for seat in stage.seats:
        seat.sheet.dials.stop = True
    for seat in stage.seats + stage.newcomers:
        seat.finish()
    for site in stage.sites:
        eventually(site.deliver_backlog, 90)


def _allow(stage: Stage, share: float, limit: float = 1 - _CALM) -> float:
    for seat in stage.seats:
        seat.sheet.dials.allowed = int(seat.quota * min(share, limit))
    return share


def _set_pause(stage: Stage, seconds: float) -> None:
    for seat in stage.seats:
        seat.sheet.dials.pause = seconds


def _wait_for_calls(stage: Stage) -> None:
    eventually(lambda: all(seat.is_idle() for seat in stage.seats + stage.newcomers), 120)


def _tally(stage: Stage) -> Counter[tuple[str, Tool, Ending]]:
    return Counter(
        (
            "newcomers" if seat in stage.newcomers else site.name if seat.enforces else "observing",
            call.tool,
            call.ending,
        )
        for site in stage.sites
        for seat in site.seats
        for call in seat.sheet.calls
    )
