"""We start this server, and talk to it on its stdin and stdout."""

import os
import shutil
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress

from xybern.bridges.mcp.stdio import StdioClient
from xybern.config import RUN_VARIABLE
from xybern.exceptions import ConfigError

_GRACE = 5.0  # This many seconds pass between the end of its input, SIGTERM and SIGKILL.


class Child:
    def __init__(self, command: Sequence[str]) -> None:
        program = shutil.which(command[0]) or command[0]  # On Windows, npx is npx.cmd.
        try:
            self._process = subprocess.Popen(
                [program, *command[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_environment()
            )
        except OSError as error:
            raise ConfigError(f"The server {command[0]} cannot be started: {error.strerror}") from None
        assert self._process.stdin is not None and self._process.stdout is not None
        self._input, self._output = self._process.stdin, self._process.stdout

    def send(self, data: bytes) -> None:
        with suppress(OSError, ValueError):  # It has stopped, and `run` is about to say so.
            self._input.write(data)
            self._input.flush()

    def run(self, client: StdioClient) -> int:
        reader = threading.Thread(target=self._read, args=[client], daemon=True)
        reader.start()
        code = self._process.wait()
        reader.join(_GRACE)  # A process that it started may keep its output open.
        return code if code >= 0 else 128 - code

    def close(self, patiently: bool) -> None:
        if patiently:
            with suppress(OSError):
                self._input.close()
        for stop in (self._process.terminate, self._process.kill):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE if patiently else 0)
            stop()
            patiently = True

    def _read(self, client: StdioClient) -> None:
        for line in self._output:
            client.receive(line)
        self.close(patiently=True)


def _environment() -> dict[str, str]:
    """Our key is not the server's to hold, unless `xybern run` governs the server too."""
    withheld = () if RUN_VARIABLE in os.environ else ("XYBERN_API_KEY", "XYBERN_BASE_URL")
    return {name: value for name, value in os.environ.items() if name not in withheld}
