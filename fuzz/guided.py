"""One target under atheris: `python -m fuzz.guided TARGET SECONDS SEED FOLDER`."""

import json
import sys
from contextlib import suppress
from hashlib import sha1
from pathlib import Path
from random import Random
from typing import Any

import atheris

with atheris.instrument_imports(include=["xybern"]):
    from fuzz import targets

_AWKWARD: list[Any] = [
    *(None, True, 0, -1, 1.5, 2**31, 2**63, -(2**63) - 1, 10**400, 1e308, [], {}, [[]], [None], {"": {}}),
    *("", " ", "\0", "\ud800", "\n", "~x", "..", "/", "*", "x" * 5000, "0001-01-01T00:00:00+23:59", "NaN", "1e999999"),
]


def mutate(data: bytes, most: int, seed: int) -> bytes:
    """Half the time, if a line is JSON, it stays so and one of its values changes, which gets past the parser."""
    random, lines = Random(seed), data.split(b"\n")
    if random.random() < 0.5:
        index = random.randrange(len(lines))
        with suppress(ValueError, RecursionError):
            changed = _changed(json.loads(lines[index]), random)
            lines[index] = json.dumps(changed, separators=(",", ":")).encode()
            return b"\n".join(lines)[:most]
    return bytes(atheris.Mutate(data, most))


def _changed(value: Any, random: Random) -> Any:
    if isinstance(value, dict | list) and value and random.random() < 0.9:
        key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if random.random() < 0.1:
            del value[key]
        else:
            value[key] = _changed(value[key], random)
        return value
    if isinstance(value, str) and random.random() < 0.5:
        return atheris.Mutate(value.encode(errors="replace"), len(value) * 4 + 16).decode(errors="replace")
    return random.choice(_AWKWARD)


def main() -> None:
    name, seconds, seed, folder = sys.argv[1:]
    target, corpus = targets.TARGETS[name](), Path(folder, "corpus")
    corpus.mkdir(exist_ok=True)
    for example in target.examples:
        (corpus / sha1(example).hexdigest()).write_bytes(example)
    limits = [f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=2048", "-max_len=32768"]
    options = [*limits, f"-seed={seed}", f"-artifact_prefix={folder}/", str(corpus)]
    atheris.Setup([sys.argv[0], *options], target.check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
