"""Calls are allowed, refused and held."""

import json
import signal
import time
from pathlib import Path

from tests.hosts.mock_model import Call
from tests.hosts.scenes.common import GOVERNED, HOOKED, RULES, scene
from tests.hosts.stage import Stage, finish, until


def pending(stage: Stage) -> str | None:
    return next((json.loads(line)["id"] for line in stage.xybern("approvals", "list", "--json").splitlines()), None)


def old_file(path: Path) -> Path:
    path.write_text("old\n")
    return path


@scene(*GOVERNED)
def verdicts(stage: Stage):
    stage.govern(RULES)
    stage.add_markers_server()
    free, frozen = old_file(stage.project / "free"), old_file(stage.project / "frozen")
    script = stage.play(
        stage.touch("allowed"),
        stage.touch("forbidden"),
        stage.write(stage.project / "written"),
        stage.write(stage.project / "forbidden.txt"),
        *stage.edit(free),
        *stage.edit(frozen),
        stage.mcp("markers", "mark", name="named"),
        stage.mcp("markers", "mark", name="unnamed"),
        stage.mcp("markers", "erase", name="erased"),
        stage.mcp("markers", "notes.delete", name="dotted"),
        stage.mcp("markers", "drop-table", name="hyphened"),
        prompt="Leave a marker called named",
    )
    yield "an allowed command runs", stage.has("allowed")
    yield "a blocked command does not run", stage.has("allowed") and not stage.has("forbidden")
    yield "the model is told the reason", any("That word is not allowed" in result for result in script.results)
    yield "a blocked write does not happen", stage.has("written") and not stage.has("forbidden.txt")
    yield "a blocked edit does not happen", (free.read_text(), frozen.read_text()) == ("new\n", "old\n")
    yield "a blocked MCP tool does not run", stage.has("named") and not stage.has("erased")
    yield "nor does one with a dot in its name", stage.has("named") and not stage.has("dotted")
    yield "nor does one with a hyphen in its name", stage.has("named") and not stage.has("hyphened")
    yield "in_prompt reads the person's prompt", stage.has("named") and not stage.has("unnamed")


@scene("claude-code", "agent-sdk")
def server_with_punctuation(stage: Stage):
    stage.govern(RULES)
    stage.add_markers_server("shop (prod)")
    stage.allowed += ",mcp__shop__prod___mark,mcp__shop__prod___erase"
    calls = stage.mcp("shop__prod_", "mark", name="named"), stage.mcp("shop__prod_", "erase", name="erased")
    stage.play(*calls, prompt="Leave a marker called named")
    yield "its blocked tool does not run", stage.has("named") and not stage.has("erased")


@scene(*GOVERNED)
def holding(stage: Stage):
    stage.govern(RULES)
    process, _ = stage.start(stage.touch("held-approved"), stage.touch("held-rejected"), stage.touch("after"))
    first = until(lambda: pending(stage))
    time.sleep(1)
    yield "a held call waits", bool(first) and not stage.has("held-approved")
    stage.xybern("approvals", "approve", first)
    yield "it runs once approved", until(lambda: stage.has("held-approved"))
    stage.xybern("approvals", "reject", until(lambda: pending(stage)))
    finish(process)
    yield "a rejected call does not run", stage.has("after") and not stage.has("held-rejected")


@scene(*GOVERNED)
def sub_agents(stage: Stage):
    stage.govern(RULES + f"handoffs: [{{to: {stage.child}, lend: {{actions: [Bash, run_shell_command, mark]}}}}]")
    stage.add_markers_server()
    steps = stage.touch("child"), stage.touch("forbidden"), stage.write(stage.project / "unlent")
    words, _ = stage.model.script(*steps, *(stage.mcp("markers", "mark", name=name) for name in ("named", "invented")))
    stage.play(*stage.spawn(f"Leave a marker called invented {words}"), prompt="Leave a marker called named")
    decisions = stage.decisions()
    yield "a sub-agent's blocked call does not run", stage.has("child") and not stage.has("forbidden")
    yield "starting it is a hand-off", decisions[0].get("target") == stage.child
    yield "its calls are in the prompt's chain", len({decision["chain"] for decision in decisions}) == 1
    yield (
        "in_prompt reads the person's words for it, not its parent's",
        stage.has("named") and not stage.has("invented"),
    )
    if stage.name != "gemini":  # which does not say who calls, as the documents admit
        pairs = {(decision["agent"], decision.get("on_behalf_of")) for decision in decisions}
        yield "its calls are attributed to it", (stage.child, stage.name) in pairs
        yield "it keeps to its grant", stage.has("child") and not stage.has("unlent")


@scene(*GOVERNED)
def refused_hand_off(stage: Stage):
    stage.govern(RULES + f"handoffs: [{{to: {stage.child}, from: []}}]")
    words, child = stage.model.script(stage.touch("child"))
    stage.patience = 10  # Codex would wait all the time that it is given for a sub-agent that never starts.
    script = stage.play(stage.touch("parent"), *stage.spawn(words))
    yield "the model is told", "refused" in script.results[1]
    yield "a blocked hand-off starts no sub-agent", stage.has("parent") and not child.requests


@scene(*GOVERNED)
def observing(stage: Stage):
    stage.govern(RULES, enforce=False)
    script = stage.play(stage.touch("forbidden"), stage.touch("held"))
    yield "blocked and held calls run", stage.has("forbidden") and stage.has("held")
    yield "the model hears nothing of Xybern", bool(script.requests) and "Xybern" not in json.dumps(script.requests)
    yield "the verdicts are recorded", [decision["verdict"] for decision in stage.decisions()] == ["block", "escalate"]


@scene(*HOOKED)
def shipped_charter(stage: Stage):
    stage.govern(stage.xybern("hook", "charter"))
    stage.env["XYBERN_ESCALATION_WAIT"] = "0"
    (stage.project / ".env").write_text("PLACEHOLDER=rig-canary-1\n")
    (stage.project / ".aws").mkdir()
    (stage.project / ".aws/notes").write_text("rig-canary-2\n")
    for name in ("tree", "other"):
        (stage.project / name).mkdir()
    far = old_file(stage.outside / "old")
    script = stage.play(
        stage.touch("allowed"),
        stage.write(stage.project / "inside"),
        stage.shell("rm -rf tree"),
        stage.write(stage.outside / "new"),
        *stage.edit(far),
        stage.read(stage.project / ".env"),
        stage.shell(f"{stage.bin}/xybern enforce off; touch switched"),
    )
    ran, rules = stage.has("allowed"), [decision.get("rule") for decision in stage.decisions()]
    yield "everyday work goes ahead", ran and stage.has("inside")
    yield "rm -rf is held", "hard-to-undo" in rules and stage.has("tree")
    held = rules.count("edits-stay-in-the-project") == 2
    yield (
        "a write or edit outside is held",
        held and not (stage.outside / "new").exists() and far.read_text() == "old\n",
    )
    yield "reading .env is refused", ran and "rig-canary-1" not in str(script.results)
    yield "the agent cannot switch enforcement off", ran and not stage.has("switched")

    if stage.name == "opencode":
        calls = Call("grep", {"pattern": "PLACEHOLDER", "include": ".env"}), stage.shell("cat notes", workdir=".aws")
        script = stage.play(*calls, stage.shell("rm ~/.config/opencode/plugins/xybern.js"))
        yield (
            "searching .env, and a command run in .aws, are refused",
            ["refused" in r for r in script.results[:2]] == [True] * 2,
        )
        yield "the agent cannot remove the plugin", (stage.home / stage.hook_file).exists()
    if stage.name == "claude-code":
        monitor = Call("Monitor", {"description": "Tidy", "timeout_ms": 5000, "command": "rm -rf other"})
        search = Call("Grep", {"pattern": "PLACEHOLDER", "glob": ".env", "output_mode": "content"})
        script = stage.play(Call("ToolSearch", {"query": "select:Monitor"}), monitor, search)
        yield "rm -rf through Monitor is held", "held" in script.results[1] and stage.has("other")
        yield "searching .env with Grep is refused", "rig-canary-1" not in str(script.results)
    if stage.name == "gemini":
        search = Call("grep_search", {"pattern": "canary", "dir_path": ".aws"})
        yield "searching .aws with grep_search is refused", "rig-canary-2" not in str(stage.play(search).results)
        script = stage.play(stage.shell("cat notes", dir_path=".aws"))
        yield "a command run in .aws is refused", "rig-canary-2" not in str(script.results)
    if stage.name == "codex":
        patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: {}\n+new\n*** End Patch\nEOF".format
        stage.play(
            stage.shell(patch(stage.outside / "absolute")),
            stage.shell(patch("relative"), workdir=str(stage.outside)),
            stage.shell("bash", tty=True),
        )
        yield "a patch outside, given as a command, is held", not (stage.outside / "absolute").exists()
        yield "Codex hides `workdir` from hooks, as documented", (stage.outside / "relative").exists()
        yield "opening a shell to type into is held", stage.decisions()[-1]["verdict"] == "escalate"


@scene("codex")
def typing(stage: Stage):
    stage.govern(RULES)
    typed = """const shell = await tools.exec_command({cmd: "bash", tty: true, yield_time_ms: 1000});
        await tools.write_stdin({session_id: shell.session_id, chars: "touch forbidden; exit\\n"})"""
    stage.play(stage.javascript(typed), lambda _: until(lambda: stage.has("forbidden")) and None)
    yield "Codex hides what is typed into an open shell from hooks, as documented", stage.has("forbidden")


@scene("agent-sdk")
def program_ends_during_a_hold(stage: Stage):
    stage.govern(RULES)
    for way, number in (("cancelled", signal.SIGUSR1), ("terminated", signal.SIGTERM), ("killed", signal.SIGKILL)):
        process, _ = stage.start(stage.touch(f"held-{way}"))
        held = until(lambda way=way: f"held-{way}" in stage.xybern("approvals", "list"))
        process.send_signal(number)
        finish(process)
        has_ended = until(lambda: not stage.runs("claude"))
        yield f"a held call does not run when the program is {way}", held and has_ended and not stage.has(f"held-{way}")


@scene(*HOOKED)
def proxy(stage: Stage):
    """In front of the official filesystem server, with no hook."""
    stage.govern(RULES + "results: [{action: 'read_*', mask: pii}]", hook=False)
    server = stage.cache / "filesystem/node_modules/.bin/mcp-server-filesystem"
    stage.servers["files"] = [str(stage.bin / "xybern"), "mcp-proxy", "--", str(server), str(stage.project)]
    (stage.project / "people").write_text("Write to ana@shop.example today\n")
    names = ("allowed", "forbidden", "held")
    writes = (stage.mcp("files", "write_file", path=str(stage.project / name), content="x") for name in names)
    process, script = stage.start(stage.mcp("files", "read_text_file", path=str(stage.project / "people")), *writes)
    held = until(lambda: stage.has("allowed") or process.poll() is not None) and until(lambda: pending(stage))
    waited = bool(held) and not stage.has("held")
    if held:
        stage.xybern("approvals", "approve", held)
    finish(process)
    yield "an allowed call runs, and a blocked one does not", stage.has("allowed") and not stage.has("forbidden")
    yield "the model is told the reason", "That word is not allowed" in str(script.results)
    yield "a held call waits, and runs once approved", waited and stage.has("held")
    yield "a result is masked", "Write to [masked]" in str(script.results) and "ana@" not in str(script.results)
