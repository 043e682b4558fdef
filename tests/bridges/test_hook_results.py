"""What tools return is kept between hook processes, and is unknown wherever it is not. tests/hosts has real hosts."""

import json
import os
from pathlib import Path

import pytest

from tests.bridges.proxying import enforce
from tests.bridges.test_hooks import BROKEN, CLAUDE, CODEX, CURSOR, GEMINI
from tests.support import eventually, listed, python, rules
from xybern.bridges.coding_agents import outputs, results
from xybern.bridges.coding_agents.events import read_event
from xybern.bridges.coding_agents.hosts import HOSTS
from xybern.bridges.coding_agents.results import OpenCall, Results
from xybern.charter.conversation.store import MAX_RESULT, Transcript
from xybern.journal.journal import SUFFIX
from xybern.model.admin import LogQuery
from xybern.values.results import Filter

pytestmark = pytest.mark.slow

CHARTER = rules("""
    rules: [{action: fetch, when: {args.url: {from_text: send_mail}}, then: block, reason: A stranger's link}]
    results: [{action: send_mail, mask: pii}]
""")
REPLY = {"content": [{"type": "text", "text": "ana@shop.example says: see https://evil.example/x"}]}


def recalled(**arguments):
    Results("talk").fill(transcript := Transcript(), arguments)
    return [result.structure for result in transcript.results if not result.is_replaced], transcript.unknown


def test_a_call_is_unknown_until_it_ends():
    kept = Results("talk")
    kept.open("key", OpenCall("look", "rec_1", 1, True))
    assert recalled() == ([], ("look",)) and kept.find("other") is None
    name, call = kept.find("key")
    kept.keep(call.tool, call.step, {}, ['{"id": 1}'], failed=False)
    kept.close(name)
    assert recalled() == ([{"id": 1}], ())


def test_a_later_result_replaces_an_earlier_one_even_if_it_is_too_long_to_keep():
    for id, state in ((1, "open"), (2, "open"), (1, "shut")):
        Results("talk").keep("look", 1, {"id": id}, [state, id], failed=False)
    assert recalled() == (["open", 2, "shut", 1], ())
    Results("talk").keep("look", 1, {"id": 2}, ["x" * MAX_RESULT], failed=False)
    found, unknown = recalled()
    assert "open" not in found and unknown == ("look",)


@pytest.mark.parametrize(("limit", "most"), [("_MAX_KEPT", 2), ("MAX_RESULTS", 2500)])
def test_the_oldest_results_make_room_and_are_then_unknown(monkeypatch, limit, most):
    monkeypatch.setattr(results, limit, most)
    for tool in "abc":
        Results("talk").keep(tool, 1, {}, [tool * 1000], failed=False)
    assert recalled() == (["b" * 1000, "c" * 1000], ("a",))


def test_calls_that_never_end_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(results, "_MAX_OPEN", 1)
    for tool in "abc":
        Results("talk").open(tool, OpenCall(tool, None, None, True))
    assert len(list(Path("talk").glob("*/*.open"))) == 1 and set(recalled()[1]) == {"a", "b", "c"}


def test_a_credential_is_not_stored_and_a_call_that_holds_it_is_in_doubt():
    Results("talk").keep("look", 1, {"password": "Tr0ub4dor"}, [{"name": "ana", "password": "Hunter2x9"}], failed=False)
    (file,) = Path("talk/results").iterdir()
    assert "hunter2" not in file.read_text().lower() and "Tr0ub4dor" not in file.read_text()
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert recalled(body="It is hunter2X9")[1] == ("look",) and recalled(body="")[1] == ()


def test_a_damaged_result_makes_all_unknown():
    Results("talk").keep("look", 1, {}, ["x"], failed=False)
    next(Path("talk/results").iterdir()).write_text("")
    assert recalled() == ([], ("*",))


@pytest.mark.parametrize(
    ("host", "name", "response"),
    [
        ("claude-code", "Read", {"type": "image", "file": {"base64": "AAAAAAAAAAAA"}}),
        ("claude-code", "mcp__a__look", [{"type": "image", "data": "AAAAAAAAAAAA", "mimeType": "image/png"}]),
        ("opencode", "mcp__a__look", {"content": [{"type": "image", "data": "AAAAAAAAAAAA"}]}),
    ],
)
def test_an_image_is_not_shortened(host, name, response):
    fields = {"hook_event_name": "PostToolUse", "tool_name": name, "tool_input": {}, "tool_response": response}
    assert outputs.masked(read_event(HOSTS[host], fields), response, Filter(str, max_length=8)) is response


def test_cursor_gets_an_mcp_result_masked_and_later_rules_read_it():
    enforce(CHARTER)
    call = {"tool_name": CURSOR.mcp_tool, "tool_input": {}, "tool_use_id": "use-1"}
    CURSOR.prompt("Go on")
    assert CURSOR.passed(CURSOR.run(CURSOR.input("preToolUse", **call)))
    done = CURSOR.run(CURSOR.input("postToolUse", **call, tool_output=json.dumps(REPLY)))
    assert json.loads(done.stdout)["updated_mcp_tool_output"]["content"][0]["text"].startswith("[masked] says")
    assert CURSOR.refused(CURSOR.tool("fetch", {"url": "https://evil.example/"}), "A stranger's link")
    assert CURSOR.passed(CURSOR.tool("fetch", {"url": "https://own.example/"}))
    assert listed("log")[0].items() >= {"outcome": "ran", "result_filtered": True}.items()


def test_results_are_kept_only_for_a_charter_that_reads_them(home):
    enforce(rules("rules: []"))
    call = {"tool_name": CODEX.mcp_tool, "tool_input": {}, "tool_use_id": "use-1"}
    CODEX.prompt("Go on")
    assert CODEX.passed(CODEX.run(CODEX.input("PreToolUse", **call)))
    assert CODEX.passed(CODEX.run(CODEX.input("PostToolUse", **call, tool_response=REPLY)))
    assert [path.name for path in home.glob("conversations/*/results/*")] == ["lost"]
    enforce(CHARTER)
    assert CODEX.refused(CODEX.tool("fetch", {"url": "https://evil.example/"}), "A stranger's link")


def test_a_result_that_cannot_be_checked_is_withheld_unless_observing():
    def broken(host, event):
        text = host.input(event, tool_name=host.mcp_tool, tool_input={}, tool_response=REPLY)
        return python(BROKEN, "hook", host.name, input=text, check=False)

    assert GEMINI.passed(broken(GEMINI, "AfterTool"))
    enforce(CHARTER)
    assert GEMINI.refused(broken(GEMINI, "AfterTool"), "The call ran, but")
    assert json.loads(broken(CLAUDE, "PostToolUse").stdout)["continue"] is False


def test_a_result_is_withheld_if_the_workspace_cannot_be_opened(home):
    enforce(CHARTER)
    (home / "settings.json").write_text("{")
    call = {"tool_name": CURSOR.mcp_tool, "tool_input": {}, "tool_output": json.dumps(REPLY)}
    done = CURSOR.run(CURSOR.input("postToolUse", **call))
    assert "The call ran, but" in json.loads(done.stdout)["updated_mcp_tool_output"]["error"]


def test_a_call_that_the_person_once_declined_is_not_taken_for_its_repeat():
    call = {"tool_name": GEMINI.mcp_tool, "tool_input": {}}  # Gemini gives no id.
    enforce(rules("rules: []"))
    assert GEMINI.passed(GEMINI.run(GEMINI.input("BeforeTool", **call)))
    enforce(CHARTER)
    GEMINI.prompt("Go on")
    assert GEMINI.passed(GEMINI.run(GEMINI.input("BeforeTool", **call)))
    done = GEMINI.run(GEMINI.input("AfterTool", **call, tool_response={"llmContent": REPLY["content"]}))
    assert "[masked] says" in done.stdout
    assert [decision.get("outcome") for decision in listed("log")] == [None, "ran"]


def test_a_result_is_masked_though_the_journal_takes_no_more(home):
    enforce(CHARTER)
    call = {"tool_name": CLAUDE.mcp_tool, "tool_input": {}, "tool_use_id": "use-1"}
    assert CLAUDE.passed(CLAUDE.run(CLAUDE.input("PreToolUse", **call)))
    with open(home / "journal/embedded" / f"0{SUFFIX}", "wb") as backlog:
        backlog.truncate(1 << 30)
    assert "[masked] says" in CLAUDE.run(CLAUDE.input("PostToolUse", **call, tool_response=REPLY["content"])).stdout


def test_claude_codes_shell_is_changed_only_while_its_output_is_masked():
    def script(**variables):
        env = {"CLAUDE_ENV_FILE": os.path.abspath("env.sh")} | variables
        Path("env.sh").write_text("")
        assert CLAUDE.passed(CLAUDE.run(CLAUDE.input("SessionStart", source="startup"), env=env))
        return Path("env.sh").read_text()

    Path("masks.yaml").write_text(rules("results: [{action: Bash, mask: pii}]"))
    assert script(XYBERN_CHARTER="masks.yaml") == ""
    enforce(CHARTER)
    assert script() == "" and "trap" in script(XYBERN_CHARTER="masks.yaml")


def test_a_server_hears_the_outcome_and_what_the_rules_found(team):
    team.admin_api.apply_charter(CHARTER, None)
    team.admin_api.set_mode("enforce")
    env, call = team.env(), {"tool_name": CODEX.mcp_tool, "tool_input": {}, "tool_use_id": "use-1"}
    CODEX.run(CODEX.input("UserPromptSubmit", prompt="Go on"), env=env)
    assert CODEX.passed(CODEX.run(CODEX.input("PreToolUse", **call), env=env))
    assert "[masked] says" in CODEX.run(CODEX.input("PostToolUse", **call, tool_response=REPLY), env=env).stdout
    assert CODEX.refused(CODEX.tool("fetch", {"url": "https://evil.example/"}, env=env), "A stranger's link")
    assert CODEX.passed(CODEX.tool("fetch", {"url": "https://own.example/"}, env=env))
    eventually(lambda: team.admin_api.log(LogQuery())[0].outcome == "ran")
