"""This plays one scene on one host. `python -m tests.hosts` starts it, in namespaces of its own."""

import os
import socket
import sys
from pathlib import Path

from tests.hosts.scenes import calls, conversation, settings  # noqa: F401
from tests.hosts.scenes.common import SCENES
from tests.hosts.stage import ROOT, STAGES


def main(host: str, scene: str, cache: str) -> int:
    has_network = any(name.startswith(("eth", "en", "wl")) for _, name in socket.if_nameindex())
    if has_network or os.getppid() > 1 or any(ROOT.iterdir()):
        sys.exit("This is not isolated. Start it with `make test-hosts`.")
    outcomes = []
    for name, holds in SCENES[scene][0](STAGES[host](scene, Path(sys.executable).parent, Path(cache))):
        outcomes.append(bool(holds))
        print(f"  {'holds' if holds else 'FAILS'}  {name}", flush=True)
    return 0 if outcomes and all(outcomes) else 1


sys.exit(main(*sys.argv[1:]))
