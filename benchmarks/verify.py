"""`ledger verify` on a large ledger and its export: python -m benchmarks.verify [RECORDS] [--home FOLDER]"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from benchmarks import ledgers
from benchmarks.harness import ROOT, run, scratch, table

ROUNDS = 2
SIGNED = {"agents signed each": (30_000, 1), "agents signed batches of 100": (100_000, 100)}  # records, a signature
BARE = 5000


def signed_ledgers() -> Iterator[list[str]]:
    for name, (records, together) in SIGNED.items():
        with scratch() as environment:
            run(environment, "benchmarks.ledgers", environment["XYBERN_HOME"], str(records), str(together))
            costs = []
            for _ in range(ROUNDS):
                began = time.perf_counter()
                said, seconds, _ = run(environment, "xybern", "ledger", "verify")
                costs.append((seconds, time.perf_counter() - began))
        yield [name, *(f"{min(kind) / records * 1e6:.1f}" for kind in zip(*costs, strict=True)), said.strip()]


def bare_checks() -> Iterator[list[str]]:
    """The floor for a signed record. PyNaCl is there for comparison, if it is installed."""
    key, messages = Ed25519PrivateKey.generate(), [os.urandom(350) for _ in range(BARE)]
    signed = [(key.sign(message), message) for message in messages]
    libraries: dict[str, Callable[[bytes, bytes], object]] = {"cryptography": key.public_key().verify}
    if find_spec("nacl"):
        public = import_module("nacl.signing").VerifyKey(key.public_key().public_bytes_raw())
        libraries["PyNaCl"] = lambda signature, message: public.verify(message, signature)
    for name, verify in libraries.items():
        costs = []
        for _ in range(ROUNDS):
            began = time.process_time()
            for signature, message in signed:
                verify(signature, message)
            costs.append(time.process_time() - began)
        yield [f"a bare Ed25519 check in {name}", f"{min(costs) / BARE * 1e6:.1f}", "", ""]


def main() -> None:
    options = ledgers.options(__doc__)
    with ledgers.filled(options) as environment:
        export = Path(environment["XYBERN_CHARTER"]).with_name("ledger.jsonl")
        with export.open("wb") as file:
            command = [sys.executable, "-m", "xybern", "ledger", "export"]
            subprocess.run(command, env=environment, cwd=ROOT, stdout=file, check=True)
        key = run(environment, "xybern", "ledger", "key")[0].strip()
        subjects = {"the workspace": [], "an export": [str(export), "--key", key]}
        rounds = [
            {name: run(environment, "xybern", "ledger", "verify", *arguments) for name, arguments in subjects.items()}
            for _ in range(ROUNDS)
        ]
        best = {name: min((runs[name] for runs in rounds), key=lambda result: result[1]) for name in subjects}
        rows = [[name, f"{seconds:.1f}", f"{peak:.0f}", said.strip()] for name, (said, seconds, peak) in best.items()]
        title = f"xybern ledger verify, whole process; the export is {export.stat().st_size / 1e6:,.0f} MB"
        table(title, ["of", "CPU s", "peak MB", "result"], rows)
    title = "A server's workspace (µs a record, which is seconds a million)"
    table(title, ["", "CPU", "by the clock", "result"], [*signed_ledgers(), *bare_checks()])


if __name__ == "__main__":
    main()
