import json
from pathlib import Path

import pytest

import xybern
from tests.support import ALLOW_ALL, python, rules
from xybern import CharterError, ConfigError, PolicyBlocked, auto, config

NO_PAYING = rules("rules: [{action: pay, then: block}]")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"mode": "enforce"}, "Charter"),
        ({"mode": "enfroce"}, "mode.*enfroce"),
        ({"mdoe": "enforce"}, "mdoe.*mode"),
        ({"timeout": "soon"}, "timeout"),
        ({"escalation_wait": float("nan")}, "escalation_wait"),
        ({"fail_open": "maybe"}, "fail_open"),
        ({"frameworks": "langchian"}, "langchian.*langchain"),
        ({"agents": []}, "agents"),
        ({"on_escalation": "yes"}, "on_escalation"),
        ({"api_key": "xb_abc"}, "base_url"),
        ({"base_url": "http://127.0.0.1:1"}, "api_key"),
        ({"charter": "missing.yaml"}, "missing.yaml"),
    ],
)
def test_a_bad_option_stops_connect_and_is_named(options, named):
    with pytest.raises(ConfigError, match=named):
        auto.connect(**options)


@pytest.mark.parametrize(("variable", "value"), [("XYBERN_MODE", "enforced"), ("XYBERN_MDOE", "enforce")])
def test_so_does_a_bad_variable(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ConfigError, match=variable):
        auto.connect()


@pytest.mark.parametrize("text", ["", "{", "[]", '{"mode": "enforced"}', '{"mdoe": "enforce"}', '{"version": 99}'])
def test_a_damaged_settings_file_is_an_error_and_never_observe(home, text):
    home.mkdir()
    (home / "settings.json").write_text(text)
    with pytest.raises(ConfigError, match=r"settings\.json"):
        auto.connect()


def test_a_damaged_workspace_is_an_error_unless_observing_was_asked_for(home, capsys):
    home.mkdir()
    (home / "workspace.db").write_text("not a database" * 100)
    with pytest.raises(ConfigError, match=r"workspace\.db"):
        auto.connect()
    auto.connect(mode="observe")
    assert xybern.authorize("pay").verdict == "allow"
    assert "warning" in capsys.readouterr().err


def test_an_argument_beats_the_variable_which_beats_the_saved_setting(home, monkeypatch):
    home.mkdir()
    saved = {"agent": "saved", "timeout": 1, "trace": True}
    (home / "settings.json").write_text(json.dumps(saved), encoding="utf-8-sig")
    monkeypatch.setenv("XYBERN_AGENT", "variable")
    monkeypatch.setenv("XYBERN_TIMEOUT", "2")
    settings = config.resolve({"agent": "argument", "mode": " ENFORCE", "skip": "a_*, b_*"})
    assert (settings.agent, settings.timeout, settings.trace) == ("argument", 2, True)
    assert (settings.mode, settings.skip) == ("enforce", ("a_*", "b_*"))


def test_a_later_connect_changes_what_it_names_and_a_bad_one_changes_nothing(govern):
    govern(NO_PAYING, mode="observe", agent="billing")
    Path("rules.yaml").write_text(ALLOW_ALL)  # a file is read once
    assert auto.connect(mode="enforce").mode == "enforce"
    Path("bad.yaml").write_text(ALLOW_ALL + "rulez: []\n")
    with pytest.raises(CharterError, match=r"bad\.yaml:3"):
        auto.connect(mode="observe", charter="bad.yaml")
    with pytest.raises(PolicyBlocked) as raised:
        xybern.authorize("pay")
    assert raised.value.decision.agent == "billing"


def test_the_applied_charter_comes_before_the_working_folders_with_a_warning(govern, capsys):
    Path("charter.yaml").write_text(ALLOW_ALL)
    govern.admin_api.apply_charter(NO_PAYING, None)
    assert "version 1" in auto.connect().summary()
    assert "charter.yaml is not used" in capsys.readouterr().err
    assert xybern.authorize("pay").verdict == "block"


def test_connect_imports_no_framework_and_nothing_heavy():
    Path("charter.yaml").write_text(NO_PAYING)
    done = python("import sys; from xybern import auto; auto.connect(mode='enforce'); print(*sys.modules)")
    heavy = {"langchain_core", "langgraph", "pydantic", "asyncio", "click", "rich", "cryptography", "ssl", "sqlglot"}
    assert heavy & set(done.stdout.split()) == set()
    assert "langchain" in done.stderr


def test_a_program_that_waits_for_all_its_threads_does_not_wait_for_ours():
    done = python("""
        import threading, xybern
        xybern.authorize("pay")
        assert xybern.flush(60)  # Our own thread delivers, so it has started.
        print([thread.name for thread in threading.enumerate()])
    """)
    assert done.stdout == "['MainThread']\n"


def test_a_signal_that_the_program_blocks_stays_for_it_to_collect():
    done = python("""
        import os, signal, xybern
        xybern.authorize("pay")
        assert xybern.flush(60)  # Our own thread delivers, so it is there to take the signal.
        assert not signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)
        print(signal.sigwait([signal.SIGTERM]).name)
    """)
    assert done.stdout == "SIGTERM\n"


def test_meeting_a_new_tool_leaves_the_programs_warnings_as_they_were():
    done = python("""
        import warnings, xybern
        for name in ("first", "second", "third"):
            xybern.protected(name)(lambda: None)()
            warnings.warn("Shown " + "once")
    """)
    assert done.stderr.count("Shown once") == 1
