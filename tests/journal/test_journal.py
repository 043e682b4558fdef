"""No record is lost, and none arrives twice."""

import json
import os
import resource
import signal
import sqlite3
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

import xybern
from tests.support import ALLOW_ALL, eventually, listed, python
from tests.support import xybern as cli
from xybern import XybernUnavailable
from xybern.gate import faults
from xybern.journal.delivery import deliver
from xybern.journal.journal import Journal, JournalFull
from xybern.model.names import record_id
from xybern.model.record import Finished
from xybern.runtime import connection
from xybern.util import locks

CALLS = """
    import os, sys, xybern
    from xybern import auto
    auto.connect()
"""


def numbers():
    return Counter(decision["arguments"]["n"] for decision in listed("log"))


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_after_20000_calls_loses_no_record(death):
    source = (
        CALLS
        + """
    for n in range(20_000):
        xybern.authorize("count", {"n": n})
    os.kill(os.getpid(), int(sys.argv[1]))
    """
    )
    assert python(source, int(death), check=False).returncode == -death
    assert numbers() == Counter(range(20_000))


def test_forked_workers_each_keep_their_own_journal_and_session():
    source = (
        CALLS
        + """
    for worker in range(8):
        for n in range(300):
            xybern.authorize("count", {"n": f"parent {worker} {n}"})
        if os.fork() == 0:
            for n in range(300):
                xybern.authorize("count", {"n": f"child {worker} {n}"})
            os._exit(0) if worker % 2 else sys.exit(0)
    assert [os.wait()[1] for _ in range(8)] == [0] * 8
    """
    )
    python(source)
    assert list(numbers().values()) == [1] * 4800
    assert len({decision["session"] for decision in listed("log")}) == 9


def test_a_torn_tail_and_a_damaged_line_hold_nothing_up(home):
    python(
        CALLS
        + """
    from xybern.runtime import connection
    connection._wiring.flusher.stop()
    for n in range(3):
        xybern.authorize("count", {"n": n})
    """
    )
    [segment] = home.glob("journal/embedded/*.v1.jsonl")
    *lines, last = segment.read_bytes().splitlines(keepends=True)
    segment.write_bytes(b"".join([*lines, b"\xff not json\n", last, last[:40]]))
    assert numbers() == Counter(range(3))
    assert (segment.parent / "rejected.jsonl").read_bytes() == b"\xff not json\n"
    assert not segment.exists()


def test_a_segment_that_another_process_delivers_meanwhile_is_passed_over(tmp_path):
    journal, delivered = Journal(str(tmp_path / "journal")), []
    for id in "first", "second", "third":
        journal.rotate()
        journal.append(Finished(id, "ran"))
    second = Path(journal.segments()[1])

    def ingest(lines):
        second.unlink(missing_ok=True)
        delivered.extend(line.id for line in lines)

    assert deliver(journal, ingest)
    assert (delivered, journal.segments()) == (["first", "third"], [])


def test_an_outcome_that_comes_after_its_record_was_sealed_is_a_record_of_its_own(govern, home):
    govern()

    @xybern.protected
    def slow():
        assert [decision.outcome for decision in govern.log()] == [None]

    slow()
    assert [decision.outcome for decision in govern.log()] == ["ran"]
    eventually(lambda: not list(home.glob("journal/embedded/*.jsonl")))
    with sqlite3.connect(home / "workspace.db") as database:
        assert database.execute("SELECT count(*) FROM ledger WHERE kind = 'outcome'").fetchone() == (1,)


@pytest.mark.faulty
@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_at_the_cap_enforce_refuses_and_observe_says_what_it_drops(govern, mode, capsys):
    govern(ALLOW_ALL, mode=mode)
    flusher, ran = connection._wiring.flusher, []
    flusher.stop()
    flusher.journal.rotate()
    flusher.journal._cap = 5000
    tool = xybern.protected("tool")(lambda: ran.append(1))
    if mode == "enforce":
        with pytest.raises(XybernUnavailable, match="cap"):
            for _ in range(100):
                tool()
        assert 0 < len(ran) == len(govern.log()) < 100
    else:
        for _ in range(100):
            tool()
        assert len(ran) == 100
        faults.summarise()
        assert f"Records are being dropped ({100 - len(govern.log())} times in all)" in capsys.readouterr().err


def test_the_home_folder_and_its_secrets_are_private(govern, home):
    govern()
    xybern.authorize("tool")
    govern.log()
    modes = {path: path.stat().st_mode & 0o777 for path in [home, *home.rglob("*.key"), home / "workspace.db"]}
    assert len(modes) == 4
    assert all(mode & 0o077 == 0 for mode in modes.values())


def test_a_journal_that_cannot_be_opened_says_where_and_why(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(JournalFull, match=r"taken.*Not a directory"):
        Journal(str(tmp_path / "taken" / "journal")).append(Finished("lost", "ran"))


def test_delivery_resumes_where_it_stopped(tmp_path):
    folder, sent, arrived = str(tmp_path / "journal"), [f"rec_{n:0200}" for n in range(12_000)], []
    journal = Journal(folder)
    for id in sent:
        journal.append(Finished(id, "ran"))
    journal.rotate()

    def short_job():
        batches = iter([True])

        def ingest(lines):
            if not next(batches, False):
                raise TimeoutError
            arrived.extend(line.id for line in lines)

        with suppress(TimeoutError):
            deliver(Journal(folder), ingest)

    for _ in range(100):
        short_job()
    assert arrived == sent
    assert [path.name for path in Path(folder).iterdir()] == ["delivery.lock"]


def test_a_flush_waits_neither_for_another_process_nor_for_its_backlog(govern, home):
    govern()
    journal = connection.gate().flusher.journal
    (home / "journal" / "embedded").mkdir(parents=True, exist_ok=True)
    frozen_flusher = eventually(lambda: locks.try_lock(f"{journal.folder}/delivery.lock", os.O_CREAT))
    xybern.authorize("tool")
    assert xybern.flush(timeout=30)
    assert journal.segments() == []
    locks.release(frozen_flusher)
    assert govern.verdicts() == [("tool", "allow")]


def test_a_full_disk_does_not_leave_a_file_for_each_call(tmp_path):
    journal, before = Journal(str(tmp_path / "journal")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        for _ in range(50):
            with pytest.raises(JournalFull):
                journal.append(Finished("lost", "ran"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    journal.append(Finished("kept", "ran"))
    [segment] = (tmp_path / "journal").iterdir()
    assert segment.read_text() == '["finished","kept","ran",false,""]\n'


def test_a_journal_line_that_is_no_decision_stays_out_of_the_ledger(home):
    folder, record = home / "journal" / "embedded", {"id": record_id(), "time": "2020-01-01T00:00:00Z"}
    folder.mkdir(parents=True)
    line = json.dumps(["entry", record | {"kind": "outcome", "verdict": "allow"}]) + "\n"
    (folder / "left.v1.jsonl").write_text(line)
    assert "intact" in cli("ledger", "verify").stdout
    assert (folder / "rejected.jsonl").read_text() == line
