import pytest

from tests.bridges.proxying import Clients


@pytest.fixture(autouse=True)
def user_folder(tmp_path, monkeypatch):
    """No test sees the real settings of a coding agent."""
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


@pytest.fixture
def clients():
    started = Clients()
    yield started
    started.stop()
