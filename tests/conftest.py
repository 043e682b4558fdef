import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import ALLOW_ALL
from xybern import auto
from xybern.adapters._core.canary import NO_TELEMETRY
from xybern.gate import faults, listeners
from xybern.model.admin import LogQuery
from xybern.testing import ThrowawayWorkspace, isolated

pytest_plugins = ["tests.server.fixtures", "tests.server.dashboard.fixtures"]

os.environ.update(NO_TELEMETRY)
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Tests with these markers are slow, or need more than Python. They run only with their flag, or when `-m` names them.
OPT_IN = {
    "slow": ("--slow", "starts many processes, or puts them under load"),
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


def pytest_collection_finish():
    """Otherwise each full collection of garbage walks every framework and test that has been imported."""
    gc.freeze()


@pytest.fixture(autouse=True)
def home(request, tmp_path, monkeypatch):
    """Each test has an empty XYBERN_HOME and working folder, starts unconnected, and fails on a swallowed fault."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    faults.counted.clear()
    with isolated(tmp_path / "xybern-home", allow_servers=True):
        yield tmp_path / "xybern-home"
    listeners.listeners.clear()
    assert not faults.counted or request.node.get_closest_marker("faulty"), "Xybern swallowed a fault of its own"


class Governed(ThrowawayWorkspace):
    """It connects as a program does, with a Charter file that the test may go on to edit or replace."""

    def __call__(self, charter=ALLOW_ALL, mode="enforce", **options):
        Path("rules.yaml").write_text(charter, encoding="utf-8")
        return auto.connect(charter="rules.yaml", mode=mode, **options)

    def log(self, **filters):
        return self.admin_api.log(LogQuery(**filters))


@pytest.fixture
def govern():
    return Governed()
