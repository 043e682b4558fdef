"""What goes wrong. Each fault lasts until the stage is mended, and touches only the campaign's own processes."""

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random

from soak.stage import Seat, Stage, limit_files
from xybern.journal.journal import SUFFIX

Fault = Callable[[Stage, Random], None]

_JUMPS = (2, 90, 3600, 14 * 3600)  # seconds; the last is the most that a wrong time zone makes


def kill_a_worker(stage: Stage, random: Random) -> None:
    _victim(stage, random).kill()


def freeze_a_worker(stage: Stage, random: Random) -> None:
    _victim(stage, random).process.send_signal(signal.SIGSTOP)


def tear_a_journal(stage: Stage, random: Random) -> None:
    """A worker dies part of the way through a line."""
    seats, part = random.sample(stage.seats, len(stage.seats)), random.random()
    for seat in [seat for seat in seats if seat.process.returncode is None and _open_segments(seat)]:
        seat.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, seat.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        for segment in _open_segments(seat):
            with suppress(FileNotFoundError), segment.open("r+b", buffering=0) as file:
                for line in file.read().splitlines()[-1:]:
                    file.write(line[: 1 + int(part * (len(line) - 2))])
                    seat.kill()
                    return
        seat.process.send_signal(signal.SIGCONT)
    raise NoChance


def fill_a_disk(stage: Stage, random: Random) -> None:
    size = random.choice([0, 0, 100, 5000, 100_000])
    for seat in random.choice(stage.sites).seats:
        if seat.process.returncode is None and seat not in stage.newcomers:
            seat.sheet.dials.fills |= 1
            limit_files(seat.process.pid, size)


def jump_workers_clocks(stage: Stage, random: Random) -> None:
    for seat in random.sample(stage.seats, len(stage.seats) // 2):
        seat.sheet.dials.clock = _jump(random)


def kill_a_server(stage: Stage, random: Random) -> None:
    for server in random.sample(list(stage.servers), random.choice([1, 1, 2])):
        server.stop(signal.SIGKILL)


def freeze_a_server(stage: Stage, random: Random) -> None:
    random.choice(list(stage.servers)).process.send_signal(signal.SIGSTOP)


def jump_a_servers_clock(stage: Stage, random: Random) -> None:
    random.choice(list(stage.servers.values())).dials.clock = _jump(random)


def kill_the_database(stage: Stage, random: Random) -> None:
    assert stage.cluster is not None
    stage.cluster.kill()


def cut_connections(stage: Stage, random: Random) -> None:
    random.choice(stage.relays).cut()


def lose_answers(stage: Stage, random: Random) -> None:
    random.choice(stage.relays).loses_answers = True


def delay_connections(stage: Stage, random: Random) -> None:
    random.choice(stage.relays).delay = random.choice([0.05, 0.4, 1.5])


class NoChance(Exception):
    """The fault found nothing to strike, and does not count."""


ANYWHERE: tuple[Fault, ...] = (kill_a_worker, freeze_a_worker, tear_a_journal, fill_a_disk, jump_workers_clocks)
WITH_SERVERS: tuple[Fault, ...] = (
    *(kill_a_server, freeze_a_server, jump_a_servers_clock, kill_the_database),
    *(cut_connections, lose_answers, delay_connections),
)


def _victim(stage: Stage, random: Random) -> Seat:
    """One that is in the middle of a call, if there is one."""
    living = [seat for seat in random.sample(stage.seats, len(stage.seats)) if seat.process.returncode is None]
    return max(living, key=lambda seat: seat.sheet.dials.begun > seat.sheet.dials.ended)


def _open_segments(seat: Seat) -> list[Path]:
    opened = Path(f"/proc/{seat.process.pid}/fd").iterdir()
    return [path for path in map(Path, map(os.path.realpath, opened)) if path.name.endswith(SUFFIX)]


def _jump(random: Random) -> int:
    return random.choice(_JUMPS) * random.choice([-1, 1])
