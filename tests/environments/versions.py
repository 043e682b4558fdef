"""Runs the tests with the lowest dependencies that we claim, then on the Python that is named as an argument."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]


def passes(name, python, resolution):
    folder = ROOT / ".envs" / name
    install = [*UV, "pip", "install", "--python", folder]
    commands = [
        [*UV, "venv", "--clear", "--python", python, folder],
        [*install, "--resolution", resolution, "--only-binary", ":all:", "--no-binary", "xybern", "-e", ".[all]"],
        [*install, "--group", "test"],  # which keeps those versions wherever the test tools allow
        [folder / "bin" / "python", "-m", "pytest", "-q", "-n", "2", "--slow"],
    ]
    print(f"\n== {name}", flush=True)
    return all(subprocess.call(command, cwd=ROOT) == 0 for command in commands)


if __name__ == "__main__":
    results = [passes("lowest", sys.executable, "lowest-direct"), passes("newest", sys.argv[1], "highest")]
    sys.exit(not all(results))
