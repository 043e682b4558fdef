"""A hook refuses an event that it cannot use, and names the cause."""

import json
from pathlib import Path

import pytest

from tests.support import ALLOW_ALL, xybern
from xybern.bridges.coding_agents.events import read_event
from xybern.bridges.coding_agents.hosts import HOSTS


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


@pytest.mark.parametrize(
    ("host", "fields", "server"),
    [
        ("codex", {"tool_name": "mcp__billing_eu__void"}, "billing_eu"),
        ("claude-code", {"tool_name": "mcp__a_b__void", "mcp_server": {"name": "a.b"}}, "a.b"),
        ("claude-code", {"tool_name": "mcp__a__b___void", "mcp_server": {"name": "a (b)"}}, "a (b)"),
        ("gemini", {"tool_name": "mcp_a_b_void", "mcp_context": {"server_name": "a_b", "tool_name": "void"}}, "a_b"),
        ("cursor", {"tool_name": "MCP:void"}, ""),
        ("cursor", {"tool_name": "void", "hook_event_name": "beforeMCPExecution"}, ""),
        ("claude-code", {"tool_name": "void"}, None),
    ],
)
def test_an_mcp_tools_server_is_read(host, fields, server):
    use = read_event(HOSTS[host], {"tool_input": {}, **fields})
    assert (use.name, use.server) == ("void", server)


@pytest.mark.parametrize(("host", "argument"), [("codex", "command"), ("opencode", "patchText")])
def test_a_patchs_files_are_read(host, argument):
    patch = "*** Begin Patch\n*** Update File: a.py\n*** Move to: ../b.py\n*** End Patch"
    use = read_event(HOSTS[host], {"tool_name": "apply_patch", "tool_input": {argument: patch}})
    assert use.arguments["file_path"] == ["a.py", "../b.py"]
