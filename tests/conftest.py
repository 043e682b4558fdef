import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import ALLOW_ALL, eventually
from xybern import auto, config, connection
from xybern.adapters.canary import NO_TELEMETRY
from xybern.gate import faults, report
from xybern.links import open_desk
from xybern.model.desk import LogQuery

pytest_plugins = ["tests.server.fixtures", "tests.dashboard.fixtures"]

os.environ.update(NO_TELEMETRY)
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--packaging", action="store_true", help="Also build the package and install it afresh.")
    parser.addoption("--frameworks", help="Test these adapters, which must be installed. By default, all that are.")


@pytest.fixture(autouse=True)
def home(request, tmp_path, monkeypatch):
    """Each test has an empty XYBERN_HOME and working folder, starts unconnected, and fails on a swallowed fault."""
    for name in [name for name in os.environ if name.startswith("XYBERN_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XYBERN_HOME", str(tmp_path / "xybern-home"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    faults.counted.clear()
    yield tmp_path / "xybern-home"
    if connection._wiring.courier is not None:
        connection._wiring.courier.stop()
        connection._wiring.link.close()
    connection._wiring.__init__()
    report.listeners.clear()
    assert not faults.counted or request.node.get_closest_marker("faulty"), "Xybern swallowed a fault of its own"


class Governed:
    """Connects the test's own process, and looks at the workspace as a person would."""

    def __call__(self, charter=ALLOW_ALL, mode="enforce", **options):
        Path("rules.yaml").write_text(charter, encoding="utf-8")
        return auto.connect(charter="rules.yaml", mode=mode, **options)

    @property
    def desk(self):
        return open_desk(config.resolve({}))

    def log(self, **filters):
        return self.desk.log(LogQuery(**filters))

    def verdicts(self, **filters):
        return [(decision.target or decision.action, decision.verdict) for decision in self.log(**filters)]

    def held(self, count=1):
        """Waits until so many escalations are pending."""
        return eventually(lambda: len(pending := self.desk.pending()) >= count and pending)

    def answer(self, approved=True, reason=None):
        return self.desk.answer(self.held()[0].id, approved, reason)


@pytest.fixture
def govern():
    return Governed()
