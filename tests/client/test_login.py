"""`xybern login`, `logout` and `enforce`, and which server a key goes to."""

import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import ALLOW_ALL, eventually, listed, python, xybern
from xybern import ConfigError, PolicyBlocked, auto, config
from xybern.model.admin import LogQuery

pytestmark = pytest.mark.slow

MODE = "import xybern; print(xybern.authorize('ping').enforced)"


@pytest.fixture
def team(servers, sqlite_servers):
    team = servers.Team(sqlite_servers)
    team.admin_api.apply_charter(ALLOW_ALL, None)
    return team


def log_in(team, key=None):
    return xybern("login", "--url", team.url, "--api-key", key or team.agent_key)


def enforces():
    return python(MODE, env={"XYBERN_TIMEOUT": "60"}).stdout == "True\n"


def test_the_browser_flow_saves_an_agent_key_and_keeps_a_stronger_one_from_programs(team, home):
    person = team.person("admin")
    command = [sys.executable, "-m", "xybern", "login", "--role", "admin"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as login:
        login.stdin.write(team.url + "\n")
        login.stdin.close()
        code = eventually(lambda: re.search(r"code (\S+)", login.stdout.readline()))[1]
        person.submit("/device", code=code, answer="approve", workspace=team.name)
        assert re.search(
            rf"Logged in to {team.name} .*\nYour commands have the role admin until 2", login.stdout.read()
        )
    assert "your own key lasts until" in xybern("status").stdout

    assert {file.stat().st_mode & 0o777 for file in home.glob("*.json")} == {0o600}
    assert team.api("GET", "/me", config.resolve({}).api_key).json()["key"]["role"] == "agent"
    xybern("enforce", "on")
    assert team.admin_api.status().mode == "enforce" and not config.machine_enforces(str(home))
    assert enforces()
    assert "is revoked" in xybern("logout").stdout
    keys = team.admin_api.keys()
    assert [key.revoked for key in keys if key.person] == [True, True]
    assert not any(b"xb_" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_logging_in_uploads_no_embedded_history(team, home):
    python("import xybern; xybern.authorize('delivered')")
    python("import os, xybern; xybern.authorize('still in the journal'); os._exit(0)")
    log_in(team)
    python("import xybern; xybern.authorize('shared')")
    assert [row["action"] for row in listed("log")] == ["shared"] and len(team.admin_api.log(LogQuery())) == 1
    assert "with the role agent" in xybern("status").stdout
    xybern("logout")
    assert [row["action"] for row in listed("log")] == ["delivered", "still in the journal"]


def test_a_pasted_key_outlives_logout_and_needs_the_role_asked_for(team):
    command = ("login", "--url", team.url, "--role", "admin", "--api-key")
    assert xybern(*command, team.agent_key, check=False).returncode == 2
    xybern(*command, team.admin_key)
    xybern("logout")
    assert team.api("DELETE", "/me", team.admin_key).status_code == 403
    assert team.api("GET", "/me", team.admin_key).status_code == 200


def test_a_wrong_key_is_not_saved(team, home):
    refused = xybern("login", "--url", team.url, "--api-key", "xb_wrong", check=False)
    assert refused.returncode == 1 and not (home / "credentials.json").exists()


def test_logging_in_does_not_drop_enforcement(team):
    Path("charter.yaml").write_text(ALLOW_ALL)
    xybern("enforce", "on")
    assert "goes on enforcing" in log_in(team).stderr
    assert enforces() and team.admin_api.status().mode == "observe"
    xybern("enforce", "off")
    assert not enforces()


def test_nor_does_logging_out_or_damage(team, home):
    Path("charter.yaml").write_text(ALLOW_ALL)
    team.admin_api.set_mode("enforce")
    log_in(team)
    saved = (home / "credentials.json").read_text()
    (home / "credentials.json").write_text("{")
    with pytest.raises(ConfigError, match=r"credentials\.json"):
        auto.connect()
    (home / "credentials.json").write_text(saved)
    xybern("logout")
    assert enforces()


def test_an_agent_key_sets_only_this_machines_mode(team):
    log_in(team)
    assert "this machine's is now enforce" in xybern("enforce", "on").stdout
    assert enforces() and team.admin_api.status().mode == "observe"


def test_a_new_process_starts_in_the_mode_last_seen(lone_team, monkeypatch):
    lone_team.admin_api.apply_charter(ALLOW_ALL, None)
    lone_team.admin_api.set_mode("enforce")
    for name, value in lone_team.env().items():
        monkeypatch.setenv(name, value)
    assert enforces()
    lone_team.server.stop()
    assert "XybernUnavailable" in python(MODE, check=False).stderr
    Path("charter.yaml").write_text(ALLOW_ALL)
    assert "is valid" in xybern("charter", "check").stdout


def test_where_no_mode_was_ever_seen_every_first_action_waits_for_it(remote):
    remote.team.admin_api.set_mode("enforce")
    asked = threading.Event()
    remote.relay.on("/watch", lambda sent: None if asked.wait(60) else (400, b""))
    remote("charter: 1\ndefault: block\n", mode=None, timeout=60)
    with ThreadPoolExecutor(24) as pool:
        calls = [pool.submit(remote.call) for _ in range(24)]
        eventually(lambda: len(remote.relay.requests("/watch")) > 12)
        asked.set()
    assert {type(call.exception()) for call in calls} == {PolicyBlocked} and remote.ran == []


def test_a_saved_key_goes_only_to_its_own_server(home):
    home.mkdir()
    (home / "credentials.json").write_text(json.dumps({"base_url": "https://a.example/api/v1", "api_key": "xb_a"}))
    assert config.resolve({"base_url": "HTTPS://A.example:443/"}).api_key == "xb_a"
    with pytest.raises(ConfigError, match="go together"):
        config.resolve({"base_url": "https://b.example"})


@pytest.mark.parametrize(
    "url", ["http://a.example", "http://127.0.0.1.a.example", "http://127.0.0.1@a.example", "a.example", "https://a\nb"]
)
def test_a_key_never_travels_in_the_clear(url):
    with pytest.raises(ConfigError, match="base_url"):
        config.resolve({"base_url": url, "api_key": "xb_a"})


def test_an_empty_log_says_that_an_agent_key_sees_only_its_own(team):
    assert "agent key" not in xybern("log").stdout
    log_in(team)
    assert "`xybern login --role approver`" in xybern("log").stdout
