import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import ALLOW_ALL, eventually
from xybern import auto, config
from xybern.adapters._core.canary import NO_TELEMETRY
from xybern.gate import faults, listeners
from xybern.model.admin import LogQuery
from xybern.runtime import connection
from xybern.runtime.backends import open_admin_api

pytest_plugins = ["tests.server.fixtures", "tests.server.dashboard.fixtures"]

os.environ.update(NO_TELEMETRY)
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Tests with these markers need more than Python. They run only with their flag, or when `-m` names the marker.
OPT_IN = {
    "postgres": ("--postgres", "starts a PostgreSQL cluster"),
    "browser": ("--chromium", "drives the dashboard in a browser"),
    "pypi_client": ("--pypi-client", "installs and runs the PyPI client"),
    "peers": ("--peers", "installs and runs real MCP clients and servers"),
    "packaging": ("--packaging", "builds the package and installs it afresh"),
}


def pytest_addoption(parser):
    for flag, does in OPT_IN.values():
        parser.addoption(flag, action="store_true", help=f"Also run each test that {does}.")
    parser.addoption("--frameworks", help="Test these adapters, which must be installed. By default, all that are.")


def pytest_configure(config):
    for marker, (flag, does) in OPT_IN.items():
        config.addinivalue_line("markers", f"{marker}: {does}; runs only with {flag}")


def pytest_collection_modifyitems(config, items):
    for marker, (flag, _) in OPT_IN.items():
        if not config.getoption(flag) and marker not in config.getoption("markexpr"):
            config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(marker)])
            items[:] = [item for item in items if not item.get_closest_marker(marker)]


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
    if connection._wiring.flusher is not None:
        connection._wiring.flusher.stop()
        connection._wiring.backend.close()
    connection._wiring.__init__()
    listeners.listeners.clear()
    assert not faults.counted or request.node.get_closest_marker("faulty"), "Xybern swallowed a fault of its own"


class Governed:
    """Connects the test's own process, and looks at the workspace as a person would."""

    def __call__(self, charter=ALLOW_ALL, mode="enforce", **options):
        Path("rules.yaml").write_text(charter, encoding="utf-8")
        return auto.connect(charter="rules.yaml", mode=mode, **options)

    @property
    def admin_api(self):
        return open_admin_api(config.resolve({}))

    def log(self, **filters):
        return self.admin_api.log(LogQuery(**filters))

    def verdicts(self, **filters):
        return [(decision.target or decision.action, decision.verdict) for decision in self.log(**filters)]

    def held(self, count=1):
        """Waits until so many escalations are pending."""
        return eventually(lambda: len(pending := self.admin_api.pending()) >= count and pending)

    def answer(self, approved=True, reason=None):
        return self.admin_api.answer(self.held()[0].id, approved, reason)


@pytest.fixture
def govern():
    return Governed()
