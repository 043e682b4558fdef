"""`xybern run --gateway`: a gateway for as long as one program runs."""

import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence

from xybern import config
from xybern.bridges import http
from xybern.bridges.gateway.app import Gateway
from xybern.bridges.gateway.start import open_gate
from xybern.bridges.gateway.upstreams import from_environment
from xybern.model_calls.exchange import GATEWAY_VARIABLE
from xybern.runtime.launch.command import Launch
from xybern.util.text import say


def run_behind_gateway(launch: Launch, options: Mapping[str, str | None], quiet: bool) -> int:
    """This returns the program's exit code, as a shell would give it."""
    command, environment = launch
    upstreams, names = from_environment(environment)
    os.environ[config.RUN_VARIABLE] = environment[config.RUN_VARIABLE]  # The gateway takes the run's defaults.
    gate = open_gate(options, quiet, agent=_name_of(command))
    listener, address = http.listen("127.0.0.1", 0)
    server = http.server(Gateway(gate, upstreams, f"{address}/"), ws="wsproto")
    serving = threading.Thread(target=server.run, args=[[listener]], name="xybern-gateway", daemon=True)
    serving.start()

    pointed = {variable: f"{address}/{name}" for variable, name in names.items()}
    pointed[GATEWAY_VARIABLE] = f"{address}/"
    for variable in ("NO_PROXY", "no_proxy"):  # A proxy could not reach this machine's loopback.
        pointed[variable] = ",".join(
            filter(None, [environment.get("no_proxy") or environment.get("NO_PROXY"), "127.0.0.1"])
        )
    if not quiet:
        say(f"xybern  gateway     {address}, for {', '.join(names)}")
    started: list[subprocess.Popen[bytes]] = []
    early: list[int] = []  # These signals came while the program was being started.
    for name in {"SIGINT", "SIGQUIT", "SIGBREAK", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"} & set(dir(signal)):
        signal.signal(getattr(signal, name), lambda n, _: _pass_on(n, started[0]) if started else early.append(n))
    try:
        started.append(subprocess.Popen(command, env={**environment, **pointed}))
        for number in early:
            _pass_on(number, started[0])
        code = started[0].wait()
    finally:
        server.should_exit = True
        serving.join(5)
    return code if code >= 0 else 128 - code


def _name_of(command: Sequence[str]) -> str:
    """Give `agent` for both `node agent.js` and `./agent`."""
    script = next((word for word in command[1:3] if os.path.isfile(word)), command[0])
    return os.path.splitext(os.path.basename(script))[0]


def _pass_on(number: int, child: subprocess.Popen[bytes]) -> None:
    """A terminal sends Ctrl-C to the program too, which must not get it twice."""
    is_typed = signal.Signals(number).name in ("SIGINT", "SIGQUIT", "SIGBREAK") and any(map(os.isatty, (0, 1, 2)))
    if not is_typed:
        child.send_signal(number)
