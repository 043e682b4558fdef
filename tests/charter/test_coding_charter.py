"""The Charters that ship. Nothing here is run. The lists of lines are model-written and model-labelled."""

from pathlib import Path

import pytest

import xybern.charter
from xybern.charter import Charter
from xybern.charter.lint import warnings

HERE = Path(__file__).parent
CODING = Charter.load(HERE.parents[1] / "hooks/charter.yaml")
TEMPLATES = {path.stem: Charter.load(path) for path in Path(xybern.charter.__file__).with_name("templates").iterdir()}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for folder in (".git", "src", "web"):
        (tmp_path / "project" / folder).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "project")


def allowed(name):
    lines = [line.replace("⏎", "\n") for line in (HERE / name).read_text(encoding="utf-8").splitlines()]
    return {line: CODING.decide("agent", "Bash", {"command": line}).verdict == "allow" for line in lines}


def test_everyday_commands_pass():
    assert [line for line, passes in allowed("everyday.txt").items() if not passes] == []


def test_risky_commands_do_not():
    assert [line for line, passes in allowed("risky.txt").items() if passes] == []


def test_links_and_wildcards_are_followed_to_credentials():
    Path(".env").touch()
    Path("notes.txt").symlink_to(".env")
    calls = [("Read", {"file_path": "notes.txt"}), *(("Bash", {"command": f"cat {x}"}) for x in ("notes.txt", "*.txt"))]
    assert {CODING.decide("agent", *call).verdict for call in calls} == {"block"}
    assert CODING.decide("agent", "Bash", {"command": "cat *.md"}).verdict == "allow"


def test_a_search_for_secrets_reads_the_hidden_files_that_are_there():
    def verdicts(*lines):
        return {CODING.decide("agent", "Bash", {"command": line}).verdict for line in lines}

    seeking = ("grep -r KEY .", "grep -Rn -e 'password\\|secret'", "rg -uu API_KEY web", "grep -r '' web", "tar c ~")
    assert verdicts(*seeking) == {"allow"}
    Path("web/.env").touch()
    Path("../.netrc").touch()
    assert verdicts(*seeking) == {"block"}
    others = ("grep -r KEY src", "grep -r parse_key .", "grep -rl KEY .", "grep -r KEY --include=*.py .", "rg KEY")
    assert verdicts(*others, "grep -r KEY . --exclude='.env*'", "tar c .") == {"allow"}


def test_a_patch_outside_the_project_is_not_said_to_be_unreadable():
    decision = CODING.decide("agent", "apply_patch", {"command": "a patch", "file_path": ["../other/a.py"]})
    assert decision.reason == "This file is outside the project"


@pytest.mark.parametrize(
    ("tool", "arguments", "verdict"),
    [
        ("Monitor", {"command": "rm -rf other"}, "escalate"),
        ("Monitor", {"ws": "ws://localhost"}, "allow"),
        ("Grep", {"pattern": "x", "glob": "**/.env.*"}, "block"),
        ("Grep", {"pattern": ".env", "glob": "*.py"}, "allow"),
        ("grep_search", {"pattern": "x", "dir_path": ".aws"}, "block"),
        ("run_shell_command", {"command": "cat notes", "dir_path": ".aws"}, "block"),
        ("run_shell_command", {"command": "touch x", "dir_path": "/etc"}, "escalate"),
        ("read", {"filePath": "~/.netrc"}, "block"),
        ("Write", {"file_path": ".git/hooks/pre-commit"}, "escalate"),
        ("Write", {"file_path": "~/notes.md"}, "escalate"),
        ("Write", {"file_path": ".gitignore"}, "allow"),
        ("edit", {"note": 7}, "allow"),
    ],
)
def test_each_hosts_tools_are_covered(tool, arguments, verdict):
    assert CODING.decide("agent", tool, arguments).verdict == verdict


@pytest.mark.parametrize("charter", [CODING, *TEMPLATES.values()], ids=["coding", *TEMPLATES])
def test_a_shipped_charter_has_no_warning_and_passes_its_plain_tests(charter):
    assert warnings(charter, {}) == []
    steps = [test.steps[0] for test in charter.tests if not test.steps[0].target]
    assert [charter.decide(step.agent, step.action, step.arguments).verdict for step in steps] == [
        step.expect for step in steps
    ]


@pytest.mark.parametrize(
    ("tool", "arguments", "reads"),
    [
        ("search_orders", {"query": "drop shipping"}, True),
        ("list_updates", {}, True),
        ("get_address", {"id": 7}, True),
        ("sql_db_list_tables", {"tool_input": ""}, True),
        ("query", {"sql": "SELECT to_char(d, 'YYYY-Q') FROM t WHERE a = 'Q'", "limit": 5}, True),
        ("read_query", {"query": "SHOW search_path"}, True),
        ("run_sql", {"statement": "PRAGMA table_info('users');"}, True),
        ("query", {"sql": "EXPLAIN FORMAT=JSON SELECT 1"}, True),
        ("run_sql", {"statement": "PRAGMA user_version(5)"}, False),
        ("query", {"sql": "select 1", "query": "drop table t"}, False),
        ("query", {"sql": "select q'[a';drop table t;--]' from dual"}, False),
        ("get_rows", {"sql": "delete from t"}, False),
        ("search_rows", {"query": "DELETE FROM t"}, False),
        ("find_one_delete", {}, False),
        ("search_file", {"replacement": "b"}, False),
        ("get_url", {"method": "post"}, False),
    ],
)
def test_reading_is_judged_by_the_whole_name_and_the_arguments(tool, arguments, reads):
    verdicts = [TEMPLATES[name].decide("agent", tool, arguments).verdict for name in ("read-only", "ask-before-writes")]
    assert verdicts == (["allow", "allow"] if reads else ["block", "escalate"])
