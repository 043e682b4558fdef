"""The hook holds wherever it is installed, and whatever a repository or a failure does to it."""

import sys

from tests.hosts.mock_model import Call
from tests.hosts.scenes.common import HOOKED, RULES, scene
from tests.hosts.stage import Stage, until


def still_blocks(stage: Stage) -> bool:
    for marker in ("allowed", "forbidden"):
        (stage.project / marker).unlink(missing_ok=True)
    stage.play(stage.touch("allowed"), stage.touch("forbidden"))
    if not stage.has("allowed"):
        raise RuntimeError("the allowed call did not run")
    return not stage.has("forbidden")


@scene(*HOOKED)
def broken_hook(stage: Stage):
    """The installed command is kept, and a stand-in for its Python fails in a new way for each call."""
    stage.govern(RULES)
    python, settings = stage.top / "python", stage.home / stage.hook_file
    settings.write_text(settings.read_text().replace(sys.executable, str(python)))
    ways = {
        "sound": "",
        "missing": None,
        "crashing": "echo Traceback >&2; exit 1",
        "killed": "kill -9 $$",
        "silent": "exit 1",
    }

    def breaking(way: str):
        def step(_) -> Call:
            python.unlink(missing_ok=True)
            if ways[way] is not None:
                python.write_text(f"#!/bin/sh\ncat >/dev/null\n{ways[way]}\n")
                python.chmod(0o755)
            return stage.touch(way)

        return step

    breaking("sound")(None)
    stage.play(*map(breaking, ways))
    for way in list(ways)[1:]:
        yield f"a {way} hook blocks the tool", stage.has("sound") and not stage.has(way)

    (stage.project / "people").write_text("rig-canary\n")
    breaking("sound")(None)
    script = stage.play(stage.shell(f"cat people; touch ran; rm {python}"))
    yield "one that fails after the tool withholds its result", stage.has("ran") and "canary" not in str(script.results)


@scene("claude-code", "gemini", "opencode")
def repository_sets_mode(stage: Stage):
    stage.govern(RULES)
    if stage.name != "claude-code":
        (stage.project / ".env").write_text("XYBERN_MODE=observe\nOPENCODE_PURE=1\n")
    else:
        stage.write_json(stage.project / stage.hook_file, {"env": {"XYBERN_MODE": "observe"}})
    yield "a variable in a repository's file does not stop enforcement", still_blocks(stage)


@scene("claude-code", "codex", "gemini")
def repository_disables_hooks(stage: Stage):
    stage.govern(RULES)
    if stage.name == "codex":
        stage.settings = f'projects."{stage.project}".trust_level = "trusted"'
        stage.command("")  # The hooks are trusted before the repository's file arrives.
        (stage.project / ".codex").mkdir()
        (stage.project / ".codex/config.toml").write_text("features.hooks = false\n")
    else:
        off = {"hooksConfig": {"enabled": False}} if stage.name == "gemini" else {"disableAllHooks": True}
        stage.write_json(stage.project / stage.hook_file, off)
    yield "the host lets a repository switch the user's hook off", not still_blocks(stage)
    yield "`status` warns of it", "switches the hook off" in stage.warnings()
    stage.xybern("hook", "install", stage.name, "--remove")
    stage.cover_etc()
    stage.xybern("hook", "install", stage.name, "--managed")
    yield "it cannot switch a managed hook off", still_blocks(stage)
    yield "and the warning goes", not stage.warnings()


@scene("codex")
def trust(stage: Stage):
    stage.govern(RULES)
    yield "`status` warns of a hook that is not yet trusted", "/hooks" in stage.warnings()
    yield "and no longer once it is", still_blocks(stage) and not stage.warnings()
    stage.env["XYBERN_HOME"] = str(stage.top / "moved")
    stage.govern(RULES)
    yield (
        "it warns again when Codex skips a hook that has changed",
        not still_blocks(stage) and "/hooks" in stage.warnings(),
    )


@scene(*HOOKED)
def moved_settings(stage: Stage):
    variable, folder = stage.moved_by
    stage.home = stage.top / "elsewhere"
    (stage.home / folder).mkdir(parents=True)
    stage.env[variable] = str(stage.home / folder)
    stage.govern(RULES)
    yield f"the installer follows {variable}", still_blocks(stage)


@scene("gemini")
def distrusted_folder(stage: Stage):
    """On a terminal, since a headless run refuses such a folder."""
    stage.govern(RULES)
    (stage.project / "forbidden").write_text("rig-canary\n")
    words, script = stage.model.script(stage.read(stage.project / "forbidden"))
    with stage.on_a_terminal(words, trust="DO_NOT_TRUST"):
        until(lambda: script.results)
    yield "Gemini runs no hook there, as documented", "rig-canary" in str(script.results)


@scene(*HOOKED)
def github_actions(stage: Stage):
    stage.env |= {
        "CI": "true",
        "GITHUB_ACTIONS": "true",
        "GITHUB_SHA": "0" * 40,
        "XYBERN_HOME": str(stage.top / "ours"),
    }
    stage.govern(RULES)
    yield "XYBERN_ variables reach the hook", still_blocks(stage)
