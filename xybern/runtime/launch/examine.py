"""`xybern doctor` examines each framework in this separate process, since importing one can do anything."""

import sys
from functools import partial

import msgspec

from xybern.adapters._core import catalog
from xybern.adapters._core.canary import Check, examine, try_canaries
from xybern.model_calls import canary
from xybern.runtime.connection import connect


def _main(name: str, subject: str, report_path: str) -> None:
    if name in canary.CLIENTS:
        connect({"mode": "enforce", "on_refusal": "raise"})
        checks = [Check(subject, *try_canaries(partial(canary.through, name)))]
    else:
        framework = next(framework for framework in catalog.frameworks() if framework.name == name)
        checks = [Check(subject, state, detail) for state, detail in examine(framework, connect)]
    with open(report_path, "wb") as file:
        file.write(msgspec.json.encode(checks))


if __name__ == "__main__":
    _main(*sys.argv[1:])
