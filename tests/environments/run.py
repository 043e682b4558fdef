"""Tests the adapters in each environment of this folder. With --latest, the newest releases replace the current pins.

Each .txt file names the frameworks that it tests on its first line, and pins their packages on the others.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
UV = [sys.executable, "-m", "uv", "--quiet"]
TOOLS = ["pytest", "pytest-timeout", "pytest-xdist", "hypothesis"]


def passes(pins, latest):
    first, *lines = pins.read_text().splitlines()
    needs = [need for line in lines if (need := line.partition("#")[0].strip())]
    if latest:
        needs = [need.replace("==", ">=") for need in needs]
    folder = ROOT / ".envs" / (re.sub("current", "latest", pins.stem) if latest else pins.stem)
    python = folder / "bin" / "python"
    print(f"\n== {folder.name}", flush=True)
    environment = os.environ | {"XYBERN_HOME": str(folder / "home")}
    pytest, frameworks = [python, "-m", "pytest", "-q", "-n", "2"], first.split(":")[1].replace(" ", "")
    commands = [
        [*UV, "venv", "--clear", "--python", sys.executable, folder],
        [*UV, "pip", "install", "--python", python, *(["--upgrade"] if latest else []), "-e", ".", *TOOLS, *needs],
    ]
    if frameworks == "models":
        commands.append([*pytest, "tests/models"])
    else:
        real_clients = ["tests/models/test_frameworks.py"] if "current" in pins.stem else []
        commands.append([*pytest, "tests/adapters", *real_clients, "--frameworks", frameworks])
        commands.append([python, "-m", "xybern", "doctor"])
    return all(subprocess.call(command, cwd=ROOT, env=environment) == 0 for command in commands)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latest", action="store_true")
    parser.add_argument("names", nargs="*", help="by default, all")
    options = parser.parse_args()
    chosen = [HERE / f"{name}.txt" for name in options.names] or sorted(
        HERE.glob("*current*.txt" if options.latest else "*.txt")
    )
    failed = [pins.stem for pins in chosen if not passes(pins, options.latest)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
