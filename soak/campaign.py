"""Rounds of calls, with faults in the middle of each, and then the reckoning."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

from soak import checker, faults
from soak.approver import Approver
from soak.checker import Violation
from soak.sheet import Ending, Tool
from soak.stage import Site, Stage
from tests.support import eventually

_AT_ONCE = 3  # faults
_CALM = 0.02  # the share of the calls that comes after the last fault


class Plan(NamedTuple):
    seed: int
    actions: int
    faults: int
    with_servers: bool = True
    bug: str = ""


class Result(NamedTuple):
    faults: Counter[str]
    calls: Counter[tuple[str, Tool, Ending]]  # by workspace
    records: int
    violations: list[Violation]


def run(plan: Plan, folder: Path) -> Result:
    with ExitStack() as stack:
        stage = Stage(stack, folder, plan.seed, plan.actions, plan.with_servers, plan.bug)
        approvers = {site: Approver(site.desk) for site in stage.sites}
        for approver in approvers.values():
            stack.callback(approver.leave)
        checkpoints: dict[Site, list[str]] = {site: [] for site in stage.sites}
        struck: Counter[str] = Counter()
        for _ in _rounds(plan, stage, struck):
            for site in stage.sites:
                checkpoints[site].append(site.desk.ledger_head().checkpoint)
        violations = list(_recover(stage))
        _dismiss(stage)
        for approver in approvers.values():
            approver.leave()

        def check(site: Site) -> list[Violation]:
            return list(checker.check(site, approvers[site].approved, checkpoints[site]))

        violations += [violation for found in ThreadPoolExecutor().map(check, stage.sites) for violation in found]
        return Result(struck, _tally(stage), sum(site.desk.status().records for site in stage.sites), violations)


def _rounds(plan: Plan, stage: Stage, struck: Counter[str]) -> Iterator[None]:
    """Calls are let loose just before the faults, during them, and as they are mended."""
    random, deck = Random(plan.seed), list[faults.Fault]()
    kinds = faults.ANYWHERE + (faults.WITH_SERVERS if plan.with_servers else ())
    step = (1 - 2 * _CALM) * _AT_ONCE / max(plan.faults, 1) / 3
    _set_pause(stage, 0.04)  # or one outage would use up a round's calls
    done = _allow(stage, _CALM)
    _wait_for_calls(stage)
    while struck.total() < plan.faults:
        for seat in stage.seats:
            seat.sheet.dials.round += 1
        done = _allow(stage, done + step)
        for _ in range(min(_AT_ONCE, plan.faults - struck.total())):
            deck = deck or random.sample(kinds, len(kinds))
            fault = deck.pop()
            time.sleep(random.uniform(0.02, 0.1))
            with suppress(faults.NoChance):
                fault(stage, Random(random.random()))
                struck[fault.__name__] += 1
        done = _allow(stage, done + step)
        time.sleep(random.uniform(0.2, 1.3))
        stage.mend()
        done = _allow(stage, done + step)
        _wait_for_calls(stage)
        yield
    _allow(stage, 1 - _CALM)
    _wait_for_calls(stage)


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
    for seat in stage.seats:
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
    eventually(lambda: all(seat.is_idle() for seat in stage.seats), 120)


def _tally(stage: Stage) -> Counter[tuple[str, Tool, Ending]]:
    return Counter(
        (site.name if seat.enforces else "observing", call.tool, call.ending)
        for site in stage.sites
        for seat in site.seats
        for call in seat.sheet.calls
    )
