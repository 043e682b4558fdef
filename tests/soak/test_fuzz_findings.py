"""What fuzzing has found."""

import json
from pathlib import Path

import pytest

from tests.support import ALLOW_ALL, xybern
from xybern.model.names import record_id


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cwd": ".\0"}, "not one that a file could have"),
        ({"cwd": "\ud800"}, "not one that a file could have"),
        ({"workspace_roots": [0.5]}, "not one that a file could have"),
        ({"workspace_roots": ["."], "cwd": "..", "tool_input": {"path": "~\0"}}, "not one that a file could have"),
        ({"cwd": "rules.yaml"}, "cannot be entered"),
        ({"cursor_version": "1", "tool_input": "\ud800"}, "not UTF-8"),
    ],
)
def test_a_hook_says_what_is_wrong_with_its_input(fields, cause):
    Path("rules.yaml").write_text(ALLOW_ALL)
    event = {"hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": {}} | fields
    environment = {"XYBERN_MODE": "enforce", "XYBERN_CHARTER": "rules.yaml"}
    done = xybern("hook", "claude-code", input=json.dumps(event), env=environment, check=False)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_a_journal_line_that_is_no_decision_stays_out_of_the_ledger(home):
    folder, record = home / "journal" / "embedded", {"id": record_id(), "time": "2020-01-01T00:00:00Z"}
    folder.mkdir(parents=True)
    line = json.dumps(["entry", record | {"kind": "outcome", "verdict": "allow"}]) + "\n"
    (folder / "left.v1.jsonl").write_text(line)
    assert "intact" in xybern("ledger", "verify").stdout
    assert (folder / "rejected.jsonl").read_text() == line
