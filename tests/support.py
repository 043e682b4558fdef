"""Helpers for tests that use Xybern as a user would."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
ALLOW_ALL = "charter: 1\ndefault: allow\n"


def rules(text):
    """A Charter that allows whatever `text` does not speak of."""
    return ALLOW_ALL + textwrap.dedent(text)


def xybern(*arguments, check=True, env=None, **options):
    """The command, in a process of its own."""
    command = [sys.executable, "-m", "xybern", *map(str, arguments)]
    return _run(command, check, env, options)


def python(source, *arguments, check=True, env=None, **options):
    return _run([sys.executable, script(source), *map(str, arguments)], check, env, options)


def script(source, name="app.py"):
    """Writes a program into the working folder."""
    Path(name).write_text(textwrap.dedent(source), encoding="utf-8")
    return name


def listed(*arguments):
    return [json.loads(line) for line in xybern(*arguments, "--json").stdout.splitlines()]


def eventually(condition, seconds=30):
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def _run(command, check, env, options):
    options = {"capture_output": True, "encoding": "utf-8", "timeout": 200} | options
    done = subprocess.run(command, env=os.environ | (env or {}), **options)
    assert not check or done.returncode == 0, f"exit code {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done
