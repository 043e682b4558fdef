"""The unrelated PyPI package `xybern`, unmodified, in an environment of its own."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

from tests.support import ROOT
from xybern.adapters._core.canary import NO_TELEMETRY

FOLDER = ROOT / ".envs" / "pypi-client"
_NEEDS = ["xybern==2.26.1", "langchain==1.7.1"]


def installed():
    """The folder of its programs. Test workers and benchmarks may all ask at once."""
    import fcntl

    FOLDER.parent.mkdir(exist_ok=True)
    uv, python = [sys.executable, "-m", "uv", "--quiet"], FOLDER / "bin" / "python"
    with FOLDER.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not python.exists():
            subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, FOLDER], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *_NEEDS], check=True)
    return python.parent


def environment(url, home, key=None):
    """Its default server is a public one, so it is never started without this."""
    assert urlsplit(url).hostname == "127.0.0.1"
    ours = {"XYBERN_BASE_URL": f"{url}/api/v1", "XYBERN_HOME": f"{home}/.xybern", "HOME": str(home)}
    quiet = NO_TELEMETRY | {"PATH": os.defpath, "BROWSER": "true", "PYTHONUNBUFFERED": "1"}
    return quiet | ours | ({"XYBERN_API_KEY": key} if key else {})
