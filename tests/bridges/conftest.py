import pytest

from tests.bridges.proxying import Clients


def pytest_collection_modifyitems(config, items):
    if "peers" not in config.getoption("markexpr"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("peers")])
        items[:] = [item for item in items if not item.get_closest_marker("peers")]


@pytest.fixture(autouse=True)
def user_folder(tmp_path, monkeypatch):
    """No test sees the real settings of a coding agent."""
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


@pytest.fixture
def clients():
    started = Clients()
    yield started
    started.stop()
