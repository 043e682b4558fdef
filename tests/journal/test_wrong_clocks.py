"""Records arrive, and in order, though the clock is wrong."""

import time
from contextlib import contextmanager

import pytest

import xybern
from tests.support import ALLOW_ALL, eventually
from xybern import auto
from xybern.model.admin import LogQuery
from xybern.model.record import Finished
from xybern.runtime import connection


@contextmanager
def clock_wrong_by(seconds):
    real_ns = time.time_ns
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: real_ns() + seconds * 10**9)
        patch.setattr(time, "time", lambda: time.time_ns() / 1e9)
        yield


@pytest.mark.parametrize("hours", [14, -14])
def test_records_made_while_the_clock_was_wrong_reach_the_server(team, hours):
    team.admin_api.apply_charter(ALLOW_ALL, None)
    auto.connect(mode="observe", base_url=team.url, api_key=team.agent_key)
    with clock_wrong_by(hours * 3600):
        xybern.authorize("pay")
    assert [decision.action for decision in eventually(lambda: team.admin_api.log(LogQuery()))] == ["pay"]


def test_an_outcome_does_not_overtake_its_decision_when_the_clock_goes_back(govern):
    govern()
    flusher = connection._wiring.flusher
    flusher.stop()
    flusher.journal.rotate()
    decision = xybern.authorize("pay")
    flusher.journal.rotate()
    with clock_wrong_by(-90):
        flusher.journal.append(Finished(decision.id, "ran"))
    flusher.journal.rotate()
    assert [decision.outcome for decision in govern.log()] == ["ran"]
