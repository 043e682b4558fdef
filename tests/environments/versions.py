"""Runs the tests with the lowest dependencies that we claim, and on the newest Python that uv finds."""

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
        [folder / "bin" / "python", "-m", "pytest", "-q", "-n", "2"],
    ]
    print(f"\n== {name}", flush=True)
    return all(subprocess.call(command, cwd=ROOT) == 0 for command in commands)


def newest_python():
    listing = subprocess.check_output([*UV[:3], "python", "list", "--only-installed"], text=True)
    return listing.split()[1]


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["lowest", "newest"]
    runs = {"lowest": (sys.executable, "lowest-direct"), "newest": (newest_python(), "highest")}
    sys.exit(not all([passes(name, *runs[name]) for name in chosen]))  # noqa: C419 (both run, even if one fails)
