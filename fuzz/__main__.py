"""python -m fuzz: each target in turn, in an environment that it builds. Exits with 1 on a finding."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from tests.support import ROOT

ENVIRONMENT = ROOT / ".envs" / "fuzz"
TARGETS = (
    "charter",
    "arguments",
    "journal",
    "evidence",
    "hook",
    "proxy",
    "masking",
    "model_replies",
    "model_requests",
    "api",
)

_PYTHON = ENVIRONMENT / "bin" / "python"
_MAX_MEMORY = 4 << 30
_GRACE = 120  # seconds to start and to stop


@click.command(context_settings={"show_default": True})
@click.option("--seconds", default=60, type=click.IntRange(1), help="For each target.")
@click.option("--seed", default=1, type=click.IntRange(1))
@click.argument("targets", nargs=-1, type=click.Choice(TARGETS))
def main(seconds: int, seed: int, targets: tuple[str, ...]) -> None:
    """Fuzz the TARGETS, or all of them. Inputs, findings and logs are kept in .envs/fuzz/runs."""
    _install()
    failed = [target for target in targets or TARGETS if not _survives(target, seconds, seed)]
    sys.exit(1 if failed else 0)


def _install() -> None:
    uv = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}") or "uv"
    if not _PYTHON.exists():
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, ENVIRONMENT], check=True)
    wanted = ["-e", ".[server]", "-r", "fuzz/requirements.txt"]
    subprocess.run([uv, "pip", "install", "-q", "--python", _PYTHON, *wanted], cwd=ROOT, check=True)


def _survives(target: str, seconds: int, seed: int) -> bool:
    folder = ENVIRONMENT / "runs" / target
    folder.mkdir(parents=True, exist_ok=True)
    module = ["fuzz.api"] if target == "api" else ["fuzz.guided", target]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("XYBERN_")}
    with tempfile.TemporaryDirectory(prefix="xybern-fuzz-") as scratch, (folder / "log").open("w") as log:
        done = subprocess.run(
            [_PYTHON, "-m", *module, str(seconds), str(seed), folder],
            env=inherited | {"XYBERN_HOME": f"{scratch}/home", "PYTHONPATH": str(ROOT)},
            cwd=scratch,
            stdout=log,
            stderr=log,
            timeout=seconds + _GRACE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY, _MAX_MEMORY)),
        )
    lines = (folder / "log").read_text(errors="replace").splitlines()
    totals = next((line.strip() for line in reversed(lines) if " runs in " in line or " generated" in line), "")
    print(f"{target:<10} {f'FAILED: see {log.name}' if done.returncode else totals}", flush=True)
    return done.returncode == 0


if __name__ == "__main__":
    main()
