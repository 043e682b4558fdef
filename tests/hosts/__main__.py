"""python -m tests.hosts [HOST...] [WORD...] installs real coding agents, and plays scenes on them. See README.md."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.hosts.scenes import calls, conversation, settings  # noqa: F401
from tests.hosts.scenes.common import SCENES
from tests.hosts.stage import STAGES

REPOSITORY = Path(__file__).parents[2]
CACHE = Path(os.environ.get("HOSTS_CACHE") or REPOSITORY / ".envs/hosts").absolute()
PACKAGES = {
    "claude-code": "@anthropic-ai/claude-code@2.1.358",
    "codex": "@openai/codex@0.177.4",
    "gemini": "@google/gemini-cli@0.72.0",
    "opencode": "opencode-ai@1.19.5",
    "agent-sdk": "claude-agent-sdk==0.2.205",
    "filesystem": "@modelcontextprotocol/server-filesystem@2026.8.31",
}


def install(name: str) -> None:
    package, folder = PACKAGES[name], CACHE / name
    stamp = folder / "installed"
    if stamp.exists() and stamp.read_text().strip() == package:
        return
    print(f"Installing {package}", flush=True)
    if "==" in package:
        command = [sys.executable, "-m", "pip", "install", "-q", "--disable-pip-version-check", "--upgrade", "--target"]
    else:
        command = ["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--prefix"]
    subprocess.run([*command, folder, package], check=True, stdout=subprocess.DEVNULL)
    stamp.write_text(package)


def isolated(scratch: str, *command: str) -> subprocess.CompletedProcess:
    """There is only loopback, no variable of ours gets in, and no process outlives the command.

    The scratch folder is seen as /srv. The coding Charter lets agents write anywhere in /tmp, and no folder above the
    project may hold a developer's own CLAUDE.md, .git or .env.
    """
    path = f"{Path(shutil.which('node')).parent}:/usr/bin:/bin:/usr/sbin:/sbin"
    user = [] if os.getuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *user, "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    enter = ["sh", "-ec", 'ip link set lo up; mount --bind "$1" /srv; shift; "$@"', "sh", scratch]
    environment = {"PATH": path, "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run([*unshare, *enter, *command], env=environment, cwd=REPOSITORY, **streams)


def play(host: str, scene: str) -> bool:
    """The logs of a scene that fails are kept."""
    began, scratch = time.monotonic(), tempfile.mkdtemp(prefix=f"run-{host}-{scene}-", dir=CACHE)
    done = isolated(scratch, sys.executable, "-m", "tests.hosts.scenes", host, scene, str(CACHE))
    verdict = "ok" if done.returncode == 0 else f"FAILED, with logs in {scratch}"
    print(f"{host} {scene}: {verdict} ({time.monotonic() - began:.0f} s)\n{done.stdout}", end="", flush=True)
    if done.returncode == 0:
        shutil.rmtree(scratch, ignore_errors=True)
    return done.returncode == 0


def main(*given: str) -> int:
    if missing := [name for name in ("node", "npm", "git", "ip", "unshare", "script") if not shutil.which(name)]:
        sys.exit(f"The real hosts need Linux with {', '.join(missing)}.")
    hosts, words = [name for name in given if name in STAGES] or STAGES, [word for word in given if word not in STAGES]
    chosen = [
        (host, name)
        for name, (_, played_on) in SCENES.items()
        for host in played_on
        if host in hosts and (not words or any(word in name for word in words))
    ]
    chosen.sort(key=lambda pair: pair[1] != "scheduled_prompt")  # It mostly waits, while the others work.
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(install, sorted({"filesystem", *(host for host, _ in chosen)})))
        passed = list(pool.map(lambda pair: play(*pair), chosen))
    for (host, name), holds in zip(chosen, passed, strict=True):
        if not holds:
            print(f"FAILED: {host} {name}")
    print(f"{sum(passed)} of {len(passed)} scenes hold")
    return 0 if passed and all(passed) else 1


sys.exit(main(*sys.argv[1:]))
